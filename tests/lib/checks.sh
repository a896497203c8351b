# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The checks for tests that are shell scripts, on the host or in the guest. See docs/testing.md.
#
# A script NAME.cases defines each case as a function case_NAME, and ends with `run_cases "$@"`.

set -euo pipefail

checks=0 failures=0 current_case=''
# The status of a case that ran to its end, and has reported its failures.
readonly checks_failed=99

# check NAME COMMAND...: COMMAND must succeed. Its output is shown only if it does not.
check() {
    local check_output
    checks=$((checks + 1))
    if check_output=$("${@:2}" 2>&1); then
        echo "ok ${current_case:+$current_case: }$1"
    else
        failures=$((failures + 1))
        echo "FAIL ${current_case:+$current_case: }$1"
        # The indentation keeps these lines from being taken for results.
        echo "    ${check_output//$'\n'/$'\n'    }"
    fi
}

# gives STATUS REGEX COMMAND...: whether COMMAND ends with STATUS and its output matches REGEX.
# The lines of the output are joined with | first.
gives() {
    local output status=0
    output=$("${@:3}" 2>&1) || status=$?
    [[ $status = "$1" && ${output//$'\n'/|} =~ $2 ]] && return
    printf 'wanted status %s and %s\ngot status %s and:\n%s\n' "$1" "$2" "$status" "$output"
    return 1
}

# on_host FUNCTION ARGUMENT...: the runner calls this function of the script on the host, in
# $TEST_DIR, when the boot has ended. That is for checks which would be slow in the guest.
on_host() {
    checks=$((checks + 1))
    {
        printf '%q ' "$0" --call "$current_case" "$@"
        echo
    } >>"$TEST_DIR/on-host"
}

# A script can define this again, to set each of its cases up.
before_case() { true; }

whole_case() {
    before_case
    "case_$current_case"
}

# run_case NAME COMMAND...: ends the subshell that it runs in.
run_case() {
    current_case=$1
    set -e
    "${@:2}"
    [ $checks != 0 ] || { echo "$1 checked nothing" && exit 1; }
    [ $failures = 0 ] || exit $checks_failed
    exit 0
}

# run_cases [--list | PATTERN...]: runs the cases that match, or all, each in a subshell.
run_cases() {
    local all pattern name status matched all_passed=true
    local -A chosen=()
    mapfile -t all < <(compgen -A function case_)
    all=("${all[@]#case_}")
    case ${1:-} in
    --list) printf '%s\n' "${all[@]}" && return ;;
    --call) cd "$TEST_DIR" && run_case "${@:2}" ;;
    esac
    for pattern in "${@:-*}"; do
        matched=false
        for name in "${all[@]}"; do
            # shellcheck disable=SC2053  # The right side is a pattern.
            if [[ $name == $pattern ]]; then chosen[$name]=yes matched=true; fi
        done
        $matched || { echo "no case matches '$pattern': try --list" >&2 && exit 1; }
    done
    # A test of the subshell's status, with `if` or `||`, would turn `set -e` off inside it.
    set +e
    for name in "${all[@]}"; do
        [ -n "${chosen[$name]:-}" ] || continue
        (run_case "$name" whole_case)
        status=$?
        [ $status = 0 ] || all_passed=false
        [[ $status = 0 || $status = "$checks_failed" ]] || echo "FAIL $name: it stopped with status $status"
    done
    $all_passed
}
