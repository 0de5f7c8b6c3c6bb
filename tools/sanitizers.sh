# shellcheck shell=bash
# The parts of ./dev that need clang's sanitizers. Sourced from the top of the checkout.

# Switches to a build with the sanitizer $1, in a folder of that name below the plain one.
use_sanitizer() {
    need_sanitizers
    build=$build/$1
    cmake_options+=(-DZIPPERD_SANITIZE="$1" -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++)
    export ZIPPERD=$build/zipperd
    export ASAN_OPTIONS=detect_stack_use_after_return=1 UBSAN_OPTIONS=print_stacktrace=1
    export LSAN_OPTIONS="suppressions='$PWD/tests/sanitizers/leaks.txt':print_suppressions=0"
    export TSAN_OPTIONS="suppressions='$PWD/tests/sanitizers/races.txt'"
}

# Runs a command, and fails if any process below it reports a finding. Exit codes would not tell,
# since tests kill services and expect commands to fail.
failing_on_findings() {
    local reports=$build/reports status=0 findings
    rm -rf "$reports"
    mkdir "$reports"
    local log=":log_path='$reports/report'"
    (ASAN_OPTIONS+=$log UBSAN_OPTIONS+=$log TSAN_OPTIONS+=$log && "$@") || status=$?
    # A process that a test kills during its leak check at exit leaves this line, or an empty file.
    local killed='==[0-9]+==Unable to get registers from thread [0-9]+\.'
    findings=$(grep -rlvxE "$killed" "$reports") || (($? == 1)) || return
    if [[ -n $findings ]]; then
        head -n 5 <<<"$findings" | xargs -d '\n' cat >&2
        say "the sanitizer reported findings; all of them are in $reports"
        return 1
    fi
    return "$status"
}

# Tries $2 inputs on the fuzzer $1, from its seeds alone, so that a run can be repeated.
run_fuzzer() {
    local name=$1 runs=$2 folder=$build/fuzz/$1
    rm -rf "$folder"
    mkdir -p "$folder/corpus"
    if "$build/fuzz_$name" -runs="$runs" -seed="${ZIPPERD_SEED:-1}" -max_len=4096 -timeout=60 -reload=0 -print_funcs=0 \
        -artifact_prefix="$folder/" "$folder/corpus" "tests/fuzz/seeds/$name" &>"$folder/log"; then
        say "fuzz_$name: $(tail -n 1 "$folder/log")"
    else
        grep --text -v '^#' "$folder/log" >&2
        say "fuzz_$name failed; its log and the input are in $folder"
        return 1
    fi
}
