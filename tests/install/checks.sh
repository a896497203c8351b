# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Counts the checks of a test script.

passed=0 failed=0

# check NAME COMMAND...: shows COMMAND's output only if it fails.
check() {
    local output
    if output=$("${@:2}" 2>&1); then
        echo "ok    $1"
        passed=$((passed + 1))
    else
        printf 'FAIL  %s\n%s\n' "$1" "$output"
        failed=$((failed + 1))
    fi
}

finish() {
    echo "$1: $passed passed, $failed failed"
    [ $failed = 0 ]
}
