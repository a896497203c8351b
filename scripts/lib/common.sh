# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every build script needs: folders, messages, locks and Debian packages.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034  # For the scripts that source this file.
build=$root/build
cache=${IBS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ibs}
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# A short digest of standard input, to name a cached result by what it is made from.
digest() { sha256sum | cut -c1-12; }

# show_progress LOG: prints the last line of LOG every 20 seconds, until standard input ends.
show_progress() {
    SECONDS=0
    while read -r -t 20 || [ $? -gt 128 ]; do
        printf '    %4d s  %.90s\n' $SECONDS "$(tail -n 1 "$1" | tr -cd '[:print:]')" >&2
    done
}

# logged NAME COMMAND...: runs COMMAND quietly, and shows the end of its log if it fails.
logged() {
    local log=$cache/logs/$1.log
    shift
    mkdir -p "${log%/*}"
    # shellcheck disable=SC2094  # The log is read while it grows.
    "$@" 7> >(show_progress "$log") >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    die "failed: $* (the whole log is $log)"
}

# once DIR COMMAND...: runs COMMAND unless an earlier run filled DIR to the end.
# DIR survives an interrupted run, so COMMAND must either resume or start afresh.
once() {
    local dir=$1
    shift
    [ -e "$dir/.done" ] && return
    mkdir -p "$dir"
    (
        flock 9
        [ -e "$dir/.done" ] && exit
        "$@" 9>&-
        touch "$dir/.done"
    ) 9>"$dir.lock"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    else
        command -v sudo >/dev/null || die "run this as root, then try again: $*"
        sudo "$@"
    fi
}

# need_packages NAME...: installs those Debian packages that are missing.
need_packages() {
    local name missing=()
    command -v dpkg-query >/dev/null || die "this step needs Debian, for: $*"
    for name; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] ||
            missing+=("$name")
    done
    [ ${#missing[@]} = 0 ] && return
    say "Installing ${missing[*]}"
    # An interrupted installation blocks the next one until it is completed.
    [ -z "$(dpkg --audit 2>/dev/null)" ] || logged dpkg as_root dpkg --configure -a
    # One unreachable third-party source must not stop the installation.
    as_root apt-get update -qq >/dev/null 2>&1 || say "Some package lists are out of date"
    logged apt-install as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y \
        -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}"
}

# The address of the Debian archive that this machine is set up to use.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016  # apt expands the field.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    [ -n "$mirror" ] || die "apt knows no Debian archive; run 'apt-get update' first"
    printf '%s\n' "$mirror"
}

# debian_apt STATE SUITES ARGUMENT...: apt-get on those suites, for `download` and `source`.
# Its state is private, so downloads are verified and the host's sources stay.
debian_apt() {
    local state=$cache/$1 suites=$2 mirror suite
    shift 2
    local keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    local apt=(apt-get -q -o "Dir::State=$state" -o "Dir::State::status=/dev/null"
        -o "Dir::Cache=$state/cache" -o "Dir::Etc::SourceList=$state/sources.list"
        -o Dir::Etc::SourceParts=/dev/null -o "APT::Sandbox::User=$(id -un)")
    mirror=$(debian_mirror)
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
    (
        flock 9
        for suite in $suites; do
            echo "deb [signed-by=$keyring] $mirror $suite main"
            echo "deb-src [signed-by=$keyring] $mirror $suite main"
        done >"$state/sources.list"
        "${apt[@]}" -o Acquire::Languages=none update && "${apt[@]}" "$@"
    ) 9>"$state.lock"
}

# trixie_apt ARGUMENT...: the same on Debian 13 and its backports.
trixie_apt() { debian_apt apt 'trixie trixie-backports' "$@"; }

# trixie_index Packages|Sources: prints the archive's list of binary or source packages.
trixie_index() {
    # shellcheck disable=SC2016  # apt expands the field.
    trixie_apt indextargets --format '$(FILENAME)' "Created-By: $1" | grep '^/' |
        xargs /usr/lib/apt/apt-helper cat-file
}

# unpack_packages DIR NAME...: unpacks binary packages of Debian 13 into an emptied DIR.
unpack_packages() {
    local dir=$1 package
    shift
    find "$dir" -mindepth 1 -delete
    (cd "$dir" && logged "download-${dir##*/}" trixie_apt download "$@")
    for package in "$dir"/*.deb; do
        dpkg-deb -x "$package" "$dir"
        rm "$package"
    done
}
