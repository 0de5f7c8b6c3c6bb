"""The Debian package of the build under test. It is unpacked into a folder, never installed."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY
from installed import assert_runs_the_demo, output_of
from server_process import scratch_folder

BUILD = Path(BINARY).parent


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    [made] = folder.glob("*.deb")
    return made


@pytest.fixture(scope="module")
def root(package):
    with scratch_folder("package") as folder:
        output_of("dpkg-deb", "--raw-extract", package, folder)
        folder.chmod(0o755)
        yield folder


def commands():
    return re.findall(r"^  (\w+)  ", output_of(BINARY, "--help").split("Commands:")[1].split("\n\n")[0], re.MULTILINE)


def test_it_runs_the_demo(root):
    assert_runs_the_demo(root / "usr")


def test_cmake_installs_the_same_files(root, tmp_path):
    def files(prefix):
        return {path.relative_to(prefix) for path in prefix.rglob("*")}

    output_of("cmake", "--install", BUILD, "--prefix", tmp_path)
    assert files(tmp_path) == files(root / "usr")


def test_it_has_the_kubernetes_manifests(root):
    manifests = {path.name for path in (root / "usr/share/doc/zipperd/deploy/kubernetes").iterdir()}
    assert manifests == {"zipperd.yml", "cluster.yml", "reshard.yml"}


def test_it_depends_on_the_package_of_every_library_that_it_links(package, root):
    depends = set(re.findall(r"(?:^|, )([\w.+-]+)", output_of("dpkg-deb", "--field", package, "Depends")))
    libraries = re.findall(r"NEEDED +(\S+)", output_of("objdump", "--private-headers", root / "usr/bin/zipperd"))
    assert "librdkafka.so.1" in libraries and "tzdata" in depends
    for library in libraries:
        owners = re.findall(r"^([\w.+-]+):", output_of("dpkg-query", "--search", f"*/{library}"), re.MULTILINE)
        assert depends & set(owners), library


def test_its_script_makes_the_user_and_the_config_that_the_unit_names(root):
    unit = (root / "usr/lib/systemd/system/zipperd.service").read_text()
    script = (root / "DEBIAN/postinst").read_text()
    [user], [config] = re.findall(r"^User=(.*)", unit, re.MULTILINE), set(re.findall(r" -c (\S+)", unit))
    assert re.search(rf"^adduser --system .* {user}$", script, re.MULTILINE)
    [sample] = re.findall(rf"install .* /(\S+) {config}$", script, re.MULTILINE)
    assert (root / sample).is_file()


def test_systemd_accepts_the_unit_and_finds_it_confined(root, tmp_path):
    text = (root / "usr/lib/systemd/system/zipperd.service").read_text()
    unit = tmp_path / "zipperd.service"
    unit.write_text(re.sub(r"^Exec\w+=", rf"\g<0>{root}/usr/bin/", text, flags=re.MULTILINE))
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    # An unknown setting is only a warning.
    assert verified.returncode == 0 and "zipperd" not in verified.stderr, verified.stderr
    output_of("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)


def test_the_man_page_has_every_word_of_every_commands_help(root):
    source = output_of("zcat", root / "usr/share/man/man1/zipperd.1.gz")
    groff = ["groff", "-man", "-Tascii", "-P-cbou", "-ww"]
    shown = subprocess.run(groff, input=source, capture_output=True, text=True, check=True)
    assert shown.stderr == "" and "--log-format F" in shown.stdout
    for command in commands():
        help_text = output_of(BINARY, command, "--help").removeprefix("Usage: ")
        assert "".join(help_text.split()) in "".join(shown.stdout.split()), command


def complete(root, *words):
    """What bash offers for the last of the words after the program's name."""
    script = (
        'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
        '"$(complete -p zipperd | cut -d" " -f5)" "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    )
    completion = root / "usr/share/bash-completion/completions/zipperd"
    return set(output_of("bash", "-c", script, completion, root / "usr/bin/zipperd", *words).split())


def test_bash_completes_commands_and_their_own_options(root):
    assert complete(root, "") == {*commands(), "--help", "--version"}
    assert complete(root, "help", "re") == {"recover", "rejected", "reload", "reshard", "restore"}
    assert complete(root, "load", "--d") == {"--date-order", "--decimal-comma", "--decimal-point"}
    assert complete(root, "load", "--date-order", "") == {"dmy", "mdy"}
    assert complete(root, "wait", "--") == {"--config", "--timeout", "--log-format", "--log-level", "--help"}
    assert complete(root, "demo", "--") == {"--dir", "--log-format", "--log-level", "--help"}
    assert complete(root, "flush", "-c", "zipperd.conf", "--f") == {"--force"}
    assert complete(root, "reshard", "--") == {"--config", "--force", "--log-format", "--log-level", "--help"}
    assert complete(root, "run", "-c", "") == complete(root, "nothing", "--") == set()


@pytest.mark.parametrize(
    "line", ["status --log-format", "status --log-level", "ddl t --dialect", "ddl t --dialect hive --output"]
)
def test_the_values_that_bash_offers_are_accepted(root, site, line):
    site.table('outputs = ["zipper", "latest", "changes"];')
    values = complete(root, *line.split(), "")
    assert len(values) > 1
    for value in values:
        site.call(*line.split(), value)
