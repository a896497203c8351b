# SPDX-License-Identifier: GPL-2.0
# Turns the benchmark's lines (a name, then keys and values) into tables.
# A target is judged only if the rows that it needs were run. A missed one gives status 1,
# unless it is a goal: one in instructions, which depend on the compiler and the kernel.

{
    ran[$1] = 1
    for (i = 2; i < NF; i += 2)
        value[$1, $i] = $(i + 1)
    if ($2 == "samples")
        order[++rows] = $1
    else
        members[engine($1)] = members[engine($1)] " " $1
}

function cost(row) { return value[row, "instructions"] }
function engine(row) { return substr(row, 1, index(row, "-")) }
function above_floor(row) { return cost(row) - cost(engine(row) "floor") }
function perf_row(row) { return engine(row) "perf" (row ~ /-g$/ ? "-g" : "") }
function of_perf(row) { return cost(row) / cost(perf_row(row)) }

function judge(what, format, figure, target, met) {
    printf "%-58s %8s  %-14s %s\n", what, sprintf(format, figure), target, met ? "met" : "MISSED"
    passed += met
    failed += !met && !is_goal
    missed_goals += !met && is_goal
}

function at_most(what, format, figure, limit) {
    judge(what, format, figure, "at most " sprintf(format, limit),
          sprintf(format, figure) + 0 <= sprintf(format, limit) + 0)
}

# A sample at either end can fall between the readings of two counters. A call or return is
# both a branch and a load or store, and the kernel adds a few of those to the mix.
function msrs_at_most(what, row, limit) {
    judge(what, "%.2f", value[row, "msrs"], sprintf("%.2f + %.2f", limit, 20 / value[row, "samples"]),
          value[row, "msrs"] <= limit + 20 / value[row, "samples"])
}

function msrs_by_kind(row) {
    return 6 * value[row, "plain"] + 7 * value[row, "branch"] + \
           8 * value[row, "hit"] + 9 * value[row, "miss"]
}

function near_base(what, row,    change) {
    if (!(row in ran && "op-read" in ran))
        return
    change = 100 * (cost(row) / cost("op-read") - 1)
    judge(what, "%+.1f%%", change, "within 5%", change <= 5 && change >= -5)
}

function per_cpu(key) {
    return (value["memory-many", key] - value["memory-one", key]) / (value["memory-many", "cpus"] - 1)
}

function print_costs(    i, row, format) {
    format = "%-16s %8s %13s %12s %8s %13s %9s\n"
    printf format, "Per sample", "samples", "instructions", "above floor", "of perf", \
        "MSR accesses", "wake-ups"
    for (i = 1; i <= rows; i++) {
        row = order[i]
        printf format, row, value[row, "samples"], sprintf("%.0f", cost(row)),
            (engine(row) "floor" in ran) ? sprintf("%.0f", above_floor(row)) : "-",
            (engine(row) "perf" in ran) ? sprintf("%.2f", of_perf(row)) : "-",
            sprintf("%.2f", value[row, "msrs"]), value[row, "wakeups"]
    }
    print ""
}

function perfs_share(row) { return (perf_row(row) in ran) ? sprintf("%.2f", of_perf(row)) : "-" }

# Prints the rows whose names start with `prefix`: their instructions, and one or two more columns.
function print_group(prefix, title, key, heading, format,    names, count, i, row) {
    count = split(members[prefix], names)
    if (!count)
        return
    printf "%-26s %13s %8s %13s\n", title, "instructions", prefix == "switch-" ? "without" : "of perf", heading
    for (i = 1; i <= count; i++) {
        row = names[i]
        printf "%-26s %13.0f %8s %13s\n", row, cost(row),
            prefix == "switch-" ? sprintf("%.0f", value[row, "plain"]) : perfs_share(row),
            key == "" ? "" : sprintf(format, value[row, key])
    }
    print ""
}

function share_at_most(what, row, limit) {
    if (row in ran && perf_row(row) in ran)
        at_most(what ": share of perf's instructions", "%.3f", of_perf(row), limit)
}

function switch_at_most(what, followed) {
    if ("switch-ibs-" followed in ran && "switch-perf-" followed in ran)
        at_most("a switch " what ": instructions, beside perf's", "%.0f", cost("switch-ibs-" followed),
                cost("switch-perf-" followed))
}

END {
    if (rows)
        print_costs()
    print_group("record-", "Per sample, end to end", "recorded", "samples", "%d")
    print_group("start-", "To record an empty command")
    print_group("switch-", "Added to a context switch", "msrs", "MSR accesses", "%.2f")
    is_goal = 1
    if ("op-read" in ran && "op-floor" in ran)
        at_most("op, read: instructions above the floor", "%.0f", above_floor("op-read"), 140)
    if ("op-read" in ran && "op-perf" in ran)
        at_most("op, read: share of perf's instructions", "%.2f", of_perf("op-read"), 0.40)
    if ("op-mmap" in ran && "op-floor" in ran)
        at_most("op, mmap: instructions above the floor", "%.0f", above_floor("op-mmap"), 120)
    share_at_most("ibs record, a sample", "record-ibs", 0.55)
    share_at_most("the same, confined", "record-ibs-confined", 0.55)
    share_at_most("ibs record -g, a sample", "record-ibs-g", 0.60)
    share_at_most("the same, confined", "record-ibs-confined-g", 0.60)
    share_at_most("ibs record, starting", "start-ibs", 0.49)
    share_at_most("the same, confined", "start-ibs-confined", 0.49)
    switch_at_most("to or from a followed task", "one")
    switch_at_most("between followed tasks", "both")
    if ("switch-ibs-other" in ran)
        at_most("a switch between other tasks: instructions", "%.0f", cost("switch-ibs-other"), 0)
    near_base("4 CPUs sampling: instructions", "op-4-cpus")
    near_base("a ring 10 times the size: instructions", "op-big-ring")
    is_goal = 0
    if ("op-read" in ran) {
        msrs_at_most("op: MSR accesses (plain 6, branch 7, hit 8, miss 9)", "op-read",
                     msrs_by_kind("op-read"))
        at_most("wake-ups with no waiter", "%d", value["op-read", "wakeups"], 0)
    }
    if ("op-poll" in ran)
        judge("wake-ups with a waiter", "%d", value["op-poll", "wakeups"],
              value["op-poll", "crossings"] " crossings",
              value["op-poll", "wakeups"] == value["op-poll", "crossings"] &&
              value["op-poll", "crossings"] > 0)
    if ("op-drop-mode" in ran)
        msrs_at_most("dropped by mode: MSR accesses", "op-drop-mode", 6)
    if ("op-drop-kind" in ran)
        msrs_at_most("dropped by kind: MSR accesses", "op-drop-kind", 6)
    if ("fetch-read" in ran)
        msrs_at_most("fetch: MSR accesses", "fetch-read", 6)
    if ("switch-ibs-other" in ran)
        at_most("a switch between other tasks: MSR accesses", "%.2f", value["switch-ibs-other", "msrs"], 0)
    if ("sharing" in ran)
        at_most("cache lines written by two CPUs, of " value["sharing", "lines"] " seen", "%d",
                value["sharing", "shared"], 0)
    if ("memory-one" in ran && "memory-many" in ran) {
        at_most("idle bytes a CPU: the driver's own", "%.0f", per_cpu("loaded") - per_cpu("nodes"), 4095)
        printf "%-58s %8.0f\n", "idle bytes a CPU: the kernel's, for two device nodes", per_cpu("nodes")
    }
    if (missed_goals)
        printf "Targets in instructions that were missed, and do not fail the run: %d\n", missed_goals
    printf "bench: %d passed, %d failed\n", passed, failed
    exit failed > 0
}
