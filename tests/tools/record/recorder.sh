# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2016  # The single quotes hold programs for awk and sh.
# Ways to run `ibs record` that several cases need. subject.c has the programs that they record.

. tests/tools/stage.sh

# The recorder's last line, when it has samples and lost none.
# shellcheck disable=SC2034  # For the scripts that source this file.
readonly summary='ibs: [1-9][0-9,]* samples, 0 lost, [0-9,]+ filtered, in [^|]*$'

# record TRACE ARGUMENT...
record() { ibs record -o "$1.data" -c 4k ${BUFFER:+-m "$BUFFER"} "${@:2}"; }

# The recorder writes its trace out every 0.1 s, so there is no use in looking more often.
pause() { sleep 0.15; }

await() { until [ -e "$1" ]; do pause; done; }

# await_subject TRACE: waits for the patient subject's mappings, and 100 samples of its second thread.
# The size of the trace would not tell, and a report is too slow on a sampled CPU.
await_subject() {
    local has_samples='NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i }
        $column["pid"] == pid && $column["tid"] != pid && ++count == 100 { exit } END { exit count < 100 }'
    await ready
    until pause && grep -qs "$PWD/subject" "$1.data"; do :; done
    until { ./ibs export --no-symbols "$1.data" 2>/dev/null || true; } | awk -F, -v pid="$(<pid)" "$has_samples"; do
        pause
    done
}

# inherits_the_same [WRAPPER...]: a command has the same descriptors, limit, signals and environment
# with the recorder as without.
inherits_the_same() {
    local inspect='echo /proc/self/fd/*; ulimit -Sn; grep -E "^Sig(Blk|Ign)" /proc/self/status; export'
    ulimit -Sn 1024
    "${as[@]}" "$@" env -u _ sh -c "$inspect" >plain && grep -q ^SigIgn plain &&
        "${as[@]}" "$@" ./ibs record -e op,fetch -- env -u _ sh -c "$inspect" >recorded &&
        diff plain recorded
}

# signalled TRACE SIGNAL ARGUMENT...: sends a signal to the recorder alone, in mid-recording.
signalled() {
    start "$1" "${@:3}"
    await_subject "$1"
    kill "-$2" $!
    wait $! 2>/dev/null
    echo "status $?"
    touch go
}

# start TRACE ARGUMENT...: records in the background.
start() { "${as[@]}" ./ibs record --backend "${BACKEND:-auto}" -o "$1.data" -c "${period:-4k}" ${BUFFER:+-m "$BUFFER"} "${@:2}" & }

# until_targets_end TRACE ARGUMENT...: records tasks that start their work once the file `go` exists.
until_targets_end() {
    start "$@"
    # A recorder that has failed leaves no trace, and its message must not be lost in a hang.
    until [ -e "$1.data" ] || [ ! -e /proc/$! ]; do pause; done
    touch go
    wait $!
}

# while_stopped TRACE OPTION... -- COMMAND...: the recorder is stopped for the command's first 10 s.
while_stopped() {
    local options=()
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    start "${options[@]}" -- sh -c 'kill -STOP $PPID; exec "$@"' "$@"
    until grep -q '^State:.T' /proc/$!/status; do pause; done
    sleep 10
    kill -CONT $!
    wait $!
}

# beside TRACE ARGUMENT...: records a process that is already running, until that ends.
beside() {
    "${as[@]}" ./subject patient &
    await ready
    record "$1" -p $! "${@:2}" &
    await_subject "$1"
    touch go
    wait $!
}

# fleeting TRACE ARGUMENT...: records code that lives for a moment, and checks that all of it has names.
fleeting() {
    check "it is recorded" gives 0 "^$summary" record "$@" -- ./subject fleeting
    expect "the trace is whole" "$1" whole
    expect "short-lived children, and a program before exec, have names" "$1" \
        '[ran("in_fork", "before_exec", "in_dynamic", "in_static", "in_thread"; 120000)] | all'
    expect "equal work has equal samples, within 15%" "$1" \
        '[samples("in_fork", "before_exec", "in_dynamic", "in_static", "in_thread", "in_first"), samples("in_second") / 3] |
        max < 1.15 * min'
    expect "two libraries at one address are told apart" "$1" 'ran("in_first"; 120000) and ran("in_second"; 360000)'
    expect "every binary has its build id" "$1" \
        '[.objects[] | select(.path | test("/(subject|dynamic|static|first.so|second.so)$")) | .build_id | length] == [40, 40, 40, 40, 40]'
}
