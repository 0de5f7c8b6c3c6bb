# shellcheck shell=bash
# Runs the stages of .ci/run and of ./dev full. Sourced from the top of the checkout.

# $1 is the prefix of the messages. Each other argument names a stage, which the function stage_NAME runs.
# Every stage runs, so that one run shows all that is wrong.
run_stages() {
    local prefix=$1 stage started outcome summary=() failed=()
    for stage in "${@:2}"; do
        echo "$prefix: starting $stage"
        started=$SECONDS outcome=passed
        "stage_$stage" || outcome=failed failed+=("$stage")
        summary+=("$prefix: $stage $outcome in $((SECONDS - started)) s")
    done
    printf '%s\n' "${summary[@]}"
    if ((${#failed[@]})); then
        echo "$prefix: failed: ${failed[*]}"
        return 1
    fi
    echo "$prefix: passed"
}
