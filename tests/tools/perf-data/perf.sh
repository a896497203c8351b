# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of perf.data share. Their checks run on the host, in the job's folder.

. tests/tools/stage.sh

# No user's settings or cache of binaries may change what perf does.
export PERF_CONFIG=/dev/null PERF_BUILDID_DIR=/nonexistent DEBUGINFOD_URLS=''

# silently COMMAND...: fails if it writes anything to standard error.
silently() {
    local errors
    { errors=$("$@" 2>&1 >&3) && [ -z "$errors" ]; } 3>&1 && return
    echo "$* said: $errors" >&2
    return 1
}

host_perf() { silently perf "$@" --force --symfs "$symfs"; }
host_export() { silently "$checkout/target/release/ibs" export --no-symbols "$@"; }

# same ONE OTHER: the two texts must be equal, and not empty.
same() { [ -n "$1" ] && diff <(echo "$1") <(echo "$2") | sed -n 1,20p; }

# our_loads FILE: the address, level and latency of each load.
our_loads() {
    host_export "$1" | awk -F, '
        NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; next }
        $column["load"] == 1 && $column["prefetch"] != 1 && $column["data_address"] != "" {
            level = $column["source"]
            if ($column["joined_miss"] == 1 && (level == "l1" || level == "")) level = "joined"
            print substr($column["data_address"], 3), level, $column["latency"] + 0
        }' | sort
}

# their_loads FILE: the same, by perf.
their_loads() {
    host_perf script -i "$1" --hide-call-graph -F addr,data_src,weight | awk -F'|' '
        $2 == "OP LOAD" && $1 !~ /^ *0 / {
            level = $3 ~ /LFB/ ? "joined" : $3 ~ /L1/ ? "l1" : $3 ~ /L2/ ? "l2" : $3 ~ /L3/ ? "l3" : \
                $3 ~ /Local RAM/ ? "local_dram" : $3 ~ /N\/A/ ? "" : $3
            split($1, address, " ")
            print address[1], level, last[split($NF, last, " ")]
        }' | sort
}

# loads_agree OURS THEIRS
loads_agree() {
    local ours theirs
    ours=$(our_loads "$1") && theirs=$(their_loads "$2") && same "$ours" "$theirs"
}
