# shellcheck shell=bash
# Installs what ./dev needs, when it is missing. Sourced from the top of the checkout.

readonly deps=$PWD/.deps
readonly venv=$deps/venv

say() { echo "dev: $*" >&2; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo --preserve-env=DEBIAN_FRONTEND "$@"; fi
}

update_package_lists() {
    if ! command -v apt-get >/dev/null; then
        say "this needs Debian's apt-get; docs/internals/development.md says how to build without it"
        exit 1
    fi
    [[ -n ${package_lists_updated:-} ]] || as_root apt-get update -qq
    package_lists_updated=yes
}

need_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing Debian packages: ${missing[*]}"
    update_package_lists
    DEBIAN_FRONTEND=noninteractive as_root apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# For packages that would start a daemon, now and at every boot, if they were installed.
need_unpacked() {
    local package=$1 folder=$deps/debian/$1
    [[ ! -d $folder ]] || return 0
    say "unpacking Debian's $package into .deps/debian"
    update_package_lists
    rm -rf "$folder.part"
    mkdir -p "$folder.part"
    (cd "$folder.part" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
    mv "$folder.part" "$folder"
}

# A copy of the requirements file records that it was installed.
need_python() {
    local requirements=$1 installed=$venv/${1//\//-}
    ! cmp -s "$requirements" "$installed" || return 0
    need_packages python3-venv ca-certificates
    say "installing $requirements into .deps/venv"
    [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --no-cache-dir --use-pep517 --requirement "$requirements"
    cp "$requirements" "$installed"
}

# A copy of the pom records that its jars were fetched.
need_jars() {
    local pom=tests/servers/poms/$1.xml folder=$deps/jars/$1
    need_packages default-jre-headless
    ! cmp -s "$pom" "$folder/pom.xml" || return 0
    need_packages maven
    say "fetching the jars of $pom into .deps/jars"
    rm -rf "$folder"
    local output
    if ! output=$(mvn --batch-mode --quiet --file "$pom" -Dmaven.repo.local="$deps/maven" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$folder" 2>&1); then
        say "Maven failed: $output"
        exit 1
    fi
    cp "$pom" "$folder/pom.xml"
}

# The first argument names a folder of .deps, and the rest go to `micromamba create`.
need_conda() {
    local folder=$deps/$1
    [[ ! -d $folder ]] || return 0
    if ! command -v micromamba >/dev/null; then
        say "the end-to-end tests install $1 from conda-forge, which needs micromamba on the PATH;" \
            "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
        exit 1
    fi
    say "fetching conda-forge's ${*: -1} into .deps/$1"
    rm -rf "$folder.part"
    micromamba create --quiet --yes --root-prefix "$deps/conda" --prefix "$folder.part" \
        --override-channels --channel conda-forge "${@:2}"
    mv "$folder.part" "$folder"
}

# Debian has no Trino. It runs on Debian's Java, so its dependencies are left out.
need_trino() {
    need_packages default-jre-headless
    need_conda trino --no-deps trino-server=434
}

need_minio() {
    need_conda minio minio-server=2025.01.20.14.49.07
}

need_build_tools() {
    need_packages build-essential cmake pkg-config librdkafka-dev libavro-dev librocksdb-dev libconfig-dev \
        libsimdjson-dev libjansson-dev libmicrohttpd-dev libxxhash-dev libcctz-dev libsnappy-dev zlib1g-dev \
        libcurl4-openssl-dev libcsv-dev libexpat1-dev nettle-dev libsystemd-dev libzstd-dev tzdata \
        libbz2-dev liblz4-dev liblzma-dev
}

# dpkg-shlibdeps, which finds the package's dependencies, comes with build-essential. CPack needs `file` for it.
need_package_tools() {
    need_packages file
}

need_kafka() {
    need_python tools/requirements.txt
    need_jars kafka
}

need_test_tools() {
    need_package_tools
    need_packages libcmocka-dev chromium groff-base systemd
    need_unpacked prometheus
    mkdir -p "$deps/bin"
    ln -sf ../debian/prometheus/usr/bin/promtool "$deps/bin/promtool"
    need_kafka
    need_jars kafka-3
}

need_linters() {
    need_packages clang-format clang-tidy shellcheck libcmocka-dev
    need_python tools/requirements.txt
}

need_bench_tools() {
    need_packages default-jdk-headless git time
    need_kafka
    need_jars flink
    need_minio
}

# llvm has the symbolizer, which puts names in the reports.
need_sanitizers() {
    need_packages clang libclang-rt-dev llvm
}

need_lake() {
    need_kafka
    need_minio
    need_packages default-jdk-headless
    need_python tests/e2e/requirements.txt
    need_jars spark-avro
    need_jars iceberg-spark
    need_jars iceberg-rest
}

need_chaos_tools() {
    need_lake
    need_packages iproute2 libfaketime
}

need_e2e_tools() {
    need_lake
    need_trino
    need_packages libcmocka-dev
    # The -core packages have no service. libpq5 and libxml2 bring the libraries that PostgreSQL links to.
    need_packages mariadb-server-core mariadb-client-core postgresql-client-15 libpq5 libxml2
    need_unpacked postgresql-15
    need_jars connect
    # Canal 1.1.7 cannot read from MySQL 8.4, which dropped SHOW MASTER STATUS.
    need_conda mysql mysql-server=8.0.33
    need_jars canal
    need_jars maxwell
    # That version of Maxwell needs Nashorn, which Java 15 dropped.
    need_conda java-11 --no-deps openjdk=11.0.27
    need_jars hdfs
    need_packages git
    need_conda compose docker-compose=5.5.1
}
