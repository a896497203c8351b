# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # common.sh sets $cache.
# The Rust tools that a kernel build needs: rustc, its library source and bindgen.

bindgen_version=0.72.1

# version_at_least HAVE WANT
version_at_least() { printf '%s\n' "$2" "$1" | sort -VC; }

rustc_version() { "${RUSTC:-rustc}" -V 2>/dev/null | cut -d' ' -f2; }

# Uses the machine's compiler if it is new enough, and Debian's if there is none.
need_rust() {
    if ! command -v cargo >/dev/null; then
        if grep -q '^12' /etc/debian_version; then
            need_packages rustc-web cargo-web rust-web-src rust-web-clippy rustfmt-web
        else
            need_packages rustc cargo rust-src rust-clippy rustfmt
        fi
        need_packages ca-certificates
    fi
    version_at_least "$(rustc_version)" 1.85 ||
        die "rustc $(rustc_version) is too old: install 1.85 or later ('rustup update')"
}

fetch_rust_source() {
    local dir=$1 version=$2 package
    say "Downloading the library source of Rust $version"
    package=$(trixie_apt indextargets --format "\$(FILENAME)" 'Created-By: Packages' |
        grep '^/' | xargs /usr/lib/apt/apt-helper cat-file |
        sed -n "/^Package: rust-src\$/,/^\$/s/^Version: \\(${version}[+~].*\\)/\\1/p" | tail -n 1)
    [ -n "$package" ] || die "found no source for rustc $version: run 'rustup component add rust-src'"
    unpack_packages "$dir" "rust-src=$package"
}

# Exports RUST_LIB_SRC.
need_rust_source() {
    local version
    version=$(rustc_version)
    : "${RUST_LIB_SRC:=$(rustc --print sysroot)/lib/rustlib/src/rust/library}"
    if [ ! -d "$RUST_LIB_SRC/core" ]; then
        local dir=$cache/rust-src-$version
        if [ -e "$dir/.done" ] || ! rustup component add rust-src >/dev/null 2>&1; then
            once "$dir" fetch_rust_source "$dir" "$version"
            RUST_LIB_SRC=$dir/usr/src/rustc-$version/library
        fi
    fi
    export RUST_LIB_SRC
}

build_bindgen() {
    say "Building bindgen $bindgen_version"
    # Optimising it takes a minute longer than it saves in a kernel build.
    logged bindgen env CARGO_PROFILE_DEV_DEBUG=false \
        cargo install --debug --locked --root "$1" "bindgen-cli@$bindgen_version"
}

# Puts a known bindgen first on PATH.
need_bindgen() {
    local dir=$cache/bindgen-$bindgen_version
    need_packages libclang-19-dev
    once "$dir" build_bindgen "$dir"
    PATH=$dir/bin:$PATH
}
