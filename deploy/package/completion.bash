# shellcheck shell=bash
# Bash completion for zipperd. Commands and options come from its --help, so they are always this release's.

_zipperd_commands() {
    "$1" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

_zipperd_options() {
    local help
    help=$("$1" "$2" --help 2>/dev/null) || return
    [[ $help != *"-c FILE"* ]] || echo --config
    "$1" --help | sed -n '/^Common options:/,/^$/p' | grep -v -e --config | cat - <(echo "$help") |
        grep -oE -e '--[a-z][a-z-]*' | sort -u
}

_zipperd() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 choices
    case $COMP_CWORD:$previous in
    1:*) choices="$(_zipperd_commands "$program") --help --version" ;;
    2:help | 2:--help) choices=$(_zipperd_commands "$program") ;;
    *:--log-format) choices="text json" ;;
    *:--log-level) choices="debug info warning error" ;;
    *:--dialect) choices="hive spark trino avro" ;;
    *:--output) choices="zipper latest changes snapshot" ;;
    *:--cause) choices="syntax shape key value limit unknown" ;;
    2:rejected) choices="list discard" ;;
    *:--date-order) choices="dmy mdy" ;;
    *:--format) choices="csv tsv jsonl" ;;
    *)
        # With no reply, bash completes a file's name.
        [[ $word == -* ]] || return 0
        choices=$(_zipperd_options "$program" "${COMP_WORDS[1]}")
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _zipperd zipperd
