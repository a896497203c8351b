# SPDX-License-Identifier: GPL-2.0
# Functions for conditions on the output of `ibs report --json`.
# $warnings is what that command wrote to standard error, and $source is the text of planted.c.

def named($name): first(.[] | select(.name == $name));
def between($low; $high): type == "number" and . >= $low and . <= $high;
def sampler: .recording.samplers[0];
def count($name): .recording.counters | named($name).value;
def samples($name): [.functions[] | select(.name == $name) | .samples] | add // 0;
def calls($name): .call_graph.functions | named($name);

# The trace has every sample that the driver stored, and the report has no warning.
def whole:
    $warnings == "" and (.recording.samplers | length > 0 and all(.samples > 0 and .samples == .accounts.stored));

# A function of loop.h has the samples of that many rounds, at a period of 4,096. It has about a
# fifth more than its own ops would give, because the end of each NMI counts towards the next period.
def ran($name; $rounds): samples($name) / (2 * $rounds / 4096) | between(1; 1.35);

# A location is the line of planted.c whose comment names this cause.
def planted($cause):
    .frames[0] | (.file | endswith("/planted.c")) and
        (($source / "\n")[.line - 1] | contains("/* planted \($cause) */"));

# The only samples that are missing are those of a CPU without events. perf has not reported what was
# mapped there meanwhile either, so a process of that time may also have missing or stale names.
def was_offline($cpu): [.recording.gaps[] | select(.cause | IN("unscanned", "stale") | not) | [.cause, .cpus]] == [["offline", [$cpu]]];
