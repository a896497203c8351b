# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of names share.

. tests/tools/record/recorder.sh

symfs=$checkout/build/names
export IBS_BUILD_ID_DIR=/run/cache

# expect_named WHAT TRACE CONDITION: as `expect`, for a boot on the host's clock. Any number of timer
# interrupts can then fall in a loop, and each can move one sample into it or out of it. A loop has
# about 1.25 times the samples of its own ops, so these bounds are over 45 samples away.
expect_named() {
    # shellcheck disable=SC2016  # It is a program for jq.
    expect "$1" "$2" 'def ran($name; $rounds): samples($name) / (2 * $rounds / 4096) | between(0.75; 1.75); '"$3"
}

# stored TRACE TEXT: waits until the recorder, which runs in the background, has written TEXT. A word
# of the command is in the trace from the start, so give a symbol's name as :"NAME".
stored() {
    until grep -qsF "$2" "$1.data"; do
        [ -e /proc/$! ] || return
        pause
    done
}

# until_stored TRACE TEXT ARGUMENT...: records a command that waits for the file `go`.
until_stored() {
    rm -f go
    start "$1" "${@:3}"
    stored "$1" "$2"
    touch go
    wait $!
}
