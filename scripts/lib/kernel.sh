# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # common.sh sets $cache and $build.
# Where the test kernels live, and the tools that build them.

# shellcheck source=scripts/lib/rust.sh
. "$root/scripts/lib/rust.sh"

linux_series=7.3
linux_source=$cache/linux-$linux_series

need_kernel_tools() {
    need_packages build-essential bc bison flex libelf-dev libssl-dev xz-utils lz4 kmod \
        debian-archive-keyring
    need_rust
    need_rust_source
    need_bindgen
}

# select_kernel test|debug: sets $kernel_objects (in the cache), $kernel_output and $kernel_flags.
# shellcheck disable=SC2034  # For the scripts that source this file.
select_kernel() {
    case $1 in
    test) kernel_output=$build kernel_flags=() ;;
    debug)
        # Kbuild allows Rust beside KASAN only with clang.
        need_packages clang-19
        kernel_output=$build/debug kernel_flags=(CC=clang-19)
        ;;
    *) die "no kernel is called '$1': choose test or debug" ;;
    esac
    kernel_objects=$linux_source-$1-rust$(rustc_version)
}
