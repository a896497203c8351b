# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of `ibs` share. They record in the guest, and check the trace on the host.

. tests/lib/checks.sh

readonly checkout=$PWD stage=/run/stage
# The start of a command line that runs a program as the user who records.
as=()
symfs=$checkout/build/tools

# Each case runs in the guest's memory, which any user can reach, and where no access waits for the host.
before_case() {
    PATH=/usr/bin:/usr/sbin:/bin:/sbin
    if [ ! -d $stage ]; then
        cp -r --preserve=timestamps "$symfs$stage" $stage
        cp target/release/ibs $stage
        chmod -R a+rwX $stage
        # Guest time leaps while a host file is first read, and that must not happen in a recording.
        cat /usr/bin/{awk,bash,cat,env,grep,mount,seq,setpriv,sh,sleep,taskset,timeout,touch,true,unshare} >/dev/null
        $stage/ibs --version >/dev/null
    fi
    cd $stage
    rm -f ready go 'done' pid continued
    [ -z "${CONFINED:-}" ] || become_confined
}

# Makes the recorder an ordinary user who may open the devices, but may not use perf. With
# BACKEND=perf it is the other way round.
become_confined() {
    as=(setpriv --reuid 65534 --regid nogroup --clear-groups)
    # This user has no home for the cache of binaries.
    export IBS_BUILD_ID_DIR=/dev/shm/cache
    [ "${BACKEND:-}" != perf ] || { echo 2 >/proc/sys/kernel/perf_event_paranoid && return; }
    chgrp nogroup /dev/ibs /dev/cpu/*/ibs/*
    chmod 660 /dev/ibs /dev/cpu/*/ibs/*
    echo 3 >/proc/sys/kernel/perf_event_paranoid
}

# With BACKEND set, a recording uses that back end.
ibs() {
    [[ $1 != record || -z ${BACKEND:-} ]] || set -- record --backend "$BACKEND" "${@:2}"
    "${as[@]}" $stage/ibs "$@"
}

# expect WHAT TRACE CONDITION: the report of TRACE.data must meet a jq condition. See report.jq.
expect() {
    keep "$2"
    on_host check "$1" report_meets "$2" "$3"
}

# expect_text WHAT TRACE REGEX: a line of the report for the terminal must match.
expect_text() {
    keep "$2"
    on_host check "$1" report_matches "$2" "$3"
}

# keep TRACE: copies it for the host, once. Two cases of a boot must not give their traces one name.
keep() {
    local owner=$stage/$1.owner
    if [ ! -e "$TEST_DIR/$1.data" ]; then
        cp "$1.data" "$TEST_DIR" && echo "$0 $current_case" >"$owner"
    elif [[ -e $owner && $(<"$owner") != "$0 $current_case" ]]; then
        check "no other case has a trace called $1" cmp "$1.data" "$TEST_DIR/$1.data"
    fi
}

host_report() { COLUMNS=0 "$checkout/target/release/ibs" report --symfs "$symfs" "$@"; }

report_meets() {
    if [ ! -e "$1.json" ]; then
        host_report --json --top 0 "$1.data" >"$1.part" 2>"$1.warnings" || { cat "$1.warnings" && return 1; }
        mv "$1.part" "$1.json"
    fi
    # In jq a condition can give no value, or several. Only a single `true` will do.
    jq -en --rawfile warnings "$1.warnings" --rawfile source "$checkout/tests/tools/report/planted.c" \
        "$(<"$checkout/tests/tools/report.jq") input | [$2] == [true]" "$1.json" && return
    echo "$1.json does not meet: $2"
    cat "$1.warnings"
    jq -c '.recording, [.functions[:12][] | {name, object, samples}]' "$1.json"
    return 1
}

report_matches() { host_report "$1.data" >"$1.txt" && grep -E "$2" "$1.txt"; }
