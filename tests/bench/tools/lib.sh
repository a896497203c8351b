# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the benchmarks of the tools share. It builds $ibs, and makes the folder $work.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/../../../scripts/lib/common.sh"
# shellcheck source=scripts/lib/rust.sh
. "$root/scripts/lib/rust.sh"

passed=0
failed=0

# check WHAT VALUE LIMIT UNIT [REMARK]
check() {
    local verdict=ok
    if [ "$2" -le "$3" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        verdict=FAILED
    fi
    printf '%-34s %7d %-12s limit %7d  %-6s %s\n' "$1" "$2" "$4" "$3" "$verdict" "${5:-}"
}

# finish NAME: fails if a check has.
finish() {
    echo "$1: $passed passed, $failed failed"
    [ $failed = 0 ]
}

need_rust
say "Building ibs for release"
cd "$root" || exit
logged bench-tools cargo build --locked --release --workspace --bins --example 'synthetic*'
release=${CARGO_TARGET_DIR:-target}/release
# shellcheck disable=SC2034  # The benchmarks use it.
ibs=$release/ibs
mkdir -p "$build"
work=$(mktemp -d "$build/bench-tools.XXXXXX")
trap 'rm -rf "$work"' EXIT
