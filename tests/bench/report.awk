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
}

function cost(row) { return value[row, "instructions"] }
function engine(row) { return substr(row, 1, index(row, "-")) }
function above_floor(row) { return cost(row) - cost(engine(row) "floor") }
function of_perf(row) { return cost(row) / cost(engine(row) "perf") }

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

function print_recorder(row) {
    if (row in ran)
        printf "%-24s %8d %13.0f %8s\n", row, value[row, "recorded"], cost(row),
            ("record-perf" in ran) ? sprintf("%.2f", of_perf(row)) : "-"
}

END {
    if (rows)
        print_costs()
    if ("record-perf" in ran || "record-perf-buildid" in ran || "record-ibs" in ran) {
        printf "%-24s %8s %13s %8s\n", "Per sample, end to end", "samples", "instructions", "of perf"
        print_recorder("record-perf")
        print_recorder("record-perf-buildid")
        print_recorder("record-ibs")
        print ""
    }
    is_goal = 1
    if ("op-read" in ran && "op-floor" in ran)
        at_most("op, read: instructions above the floor", "%.0f", above_floor("op-read"), 140)
    if ("op-read" in ran && "op-perf" in ran)
        at_most("op, read: share of perf's instructions", "%.2f", of_perf("op-read"), 0.40)
    if ("op-mmap" in ran && "op-floor" in ran)
        at_most("op, mmap: instructions above the floor", "%.0f", above_floor("op-mmap"), 120)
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
