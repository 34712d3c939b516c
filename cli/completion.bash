# shellcheck shell=bash
# Completion of `ortet` for bash. Commands and options come from the program's own help.

_ortet() {
    local program=$1 word=$2 previous=$3 choices=''
    if ((COMP_CWORD == 1)) && [[ $word != -* ]] || [[ $previous == help ]]; then
        choices=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
    elif [[ $previous == --lang || $previous == -l ]]; then
        choices=$("$program" guests 2>/dev/null | sed -n 's/^\([^ ]\{1,\}\) .*/\1/p')
    elif [[ $word == -* ]]; then
        local command=()
        ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
        choices=$("$program" "${command[@]}" --help 2>/dev/null | sed '/^Examples:/,$d' |
            grep -o -e '--[a-z][a-z0-9-]*' | sort -u)
    elif ((COMP_CWORD == 2)) && [[ $previous == guests ]]; then
        choices=$'build\nprepare'
    fi
    # Not by compgen, which would expand a guest's name as shell code. With no reply, bash offers files.
    COMPREPLY=()
    local choice
    while IFS= read -r choice; do
        [[ $choice && $choice == "$word"* ]] && COMPREPLY+=("$(printf %q "$choice")")
    done <<<"$choices"
    return 0
}

complete -o default -F _ortet ortet
