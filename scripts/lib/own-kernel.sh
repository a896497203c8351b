# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # common.sh sets $root.
# What a user's own kernel needs: the options, the compilers that built it, and a signature.

# shellcheck source=scripts/lib/rust.sh
. "$root/scripts/lib/rust.sh"

oldest_linux=7.3
oldest_bindgen=0.71.1

# config NAME: prints the value of CONFIG_NAME.
config() { sed -n "s/^CONFIG_$1=\"\\?\\([^\"]*\\).*/\\1/p" "$kernel_config"; }
enabled() { [ "$(config "$1")" = y ]; }

# open_kernel DIR: sets $kdir, $kernel_config, $kernel_version and $release.
open_kernel() {
    local headers="install your kernel's headers (Debian: sudo apt install linux-headers-\$(uname -r))"
    kdir=${1/#\~\//$HOME/}
    [ -d "$kdir" ] || die "there is no folder $kdir: $headers, or set KDIR to a built kernel tree"
    kdir=$(realpath -- "$kdir")
    kernel_config=$kdir/.config
    [ -f "$kernel_config" ] || kernel_config=$kdir/include/config/auto.conf
    [ -f "$kernel_config" ] ||
        die "$kdir has no kernel configuration: $headers, and set KDIR=/lib/modules/RELEASE/build"
    kernel_version=$(sed -n 's/^# Linux\/[^ ]* \(.*\) Kernel Configuration$/\1/p' "$kernel_config")
    release=$(cat "$kdir/include/config/kernel.release" 2>/dev/null || echo "$kernel_version")
}

check_kernel() {
    local option another="use a kernel that has it (Debian 13: linux-image-amd64 from trixie-backports)"
    [ -z "$release" ] || version_at_least "${release%%[!0-9.]*}" $oldest_linux ||
        die "Linux $release is too old: install $oldest_linux or later" \
            "(Debian 13: sudo apt install -t trixie-backports linux-image-amd64 linux-headers-amd64)"
    for option in RUST X86_64 SMP PERF_EVENTS MODULES; do
        enabled $option ||
            die "the kernel in $kdir lacks CONFIG_$option: rebuild it with CONFIG_$option=y, or $another"
    done
    [[ -s $kdir/Module.symvers && -f $kdir/Makefile ]] ||
        die "the kernel in $kdir is not built, for it has no Module.symvers or Makefile: run make there"
}

# with_version TEXT PROGRAM...: prints the path of the first PROGRAM whose --version is TEXT.
with_version() {
    local program
    for program in "${@:2}"; do
        if [ "$("$program" --version 2>/dev/null)" = "$1" ]; then
            command -v "$program"
            return
        fi
    done
    return 1
}

# Rust has no stable ABI, so only the very compiler that built the kernel will do. Exports RUSTC.
choose_rustc() {
    local wanted version advice found candidates=("${RUSTC:-rustc}")
    wanted=$(config RUSTC_VERSION_TEXT)
    read -r _ version _ <<<"$wanted"
    [ -n "${RUSTC:-}" ] ||
        candidates+=(/usr/bin/rustc{,-"${version%.*}"} "${RUSTUP_HOME:-$HOME/.rustup}"/toolchains/*/bin/rustc)
    if ! found=$(with_version "$wanted" "${candidates[@]}"); then
        advice="run 'rustup toolchain install $version'"
        # Rustup's compilers say nothing after the date.
        [[ $wanted != *") ("* ]] ||
            advice="install your distribution's rustc $version (Debian: sudo apt install rustc cargo)"
        die "Linux $release was built by '$wanted', and its modules need the same compiler, but" \
            "${candidates[0]} is '$("${candidates[0]}" --version 2>/dev/null || echo missing)':" \
            "$advice, or set RUSTC to it"
    fi
    export RUSTC=$found
    PATH=$PATH:${RUSTC%/*}
    command -v cargo >/dev/null || die "cargo is missing: install it (Debian: sudo apt install cargo)"
}

# Sets $c_flags, Kbuild's arguments for the kernel's C compiler, unless CC or LLVM name one.
choose_c_compiler() {
    local cc=${CC:-} llvm=${LLVM:-} suffix='' built_by kind=gcc
    built_by=$(config CC_VERSION_TEXT)
    if enabled CC_IS_CLANG; then
        suffix=-$(($(config CLANG_VERSION) / 10000))
        command -v "clang$suffix" >/dev/null || suffix=''
        if enabled LD_IS_LLD; then
            llvm=${llvm:-${suffix:-1}}
            [[ $llvm == */ ]] || command -v "ld.lld${llvm#1}" >/dev/null ||
                die "Linux $release was linked by LLD: install lld${llvm#1} and llvm${llvm#1}, or set LLVM"
        fi
        [[ $llvm != */ ]] || : "${cc:=${llvm}clang}"
        [[ $llvm != -* ]] || suffix=$llvm
        : "${cc:=clang$suffix}"
    elif [ -z "$cc" ]; then
        cc=$(command -v "${built_by%% *}" || echo gcc)
    fi
    # CC may be two words, as with ccache.
    built_by="Linux $release was built by '$built_by'"
    $cc --version >/dev/null 2>&1 || die "$built_by, and $cc is missing: install it, or set CC"
    [[ $($cc --version) != *clang* ]] || kind=clang
    enabled "CC_IS_${kind^^}" || die "$built_by, but $cc is $kind: set CC to the kernel's compiler"
    # shellcheck disable=SC2034  # For the scripts that source this file.
    c_flags=("CC=$cc" ${llvm:+"LLVM=$llvm"})
}

# Sets BINDGEN to one that can read the module's own headers, and builds one if there is none.
choose_any_bindgen() {
    local version
    version=$("${BINDGEN:-bindgen}" --version 2>/dev/null | cut -d' ' -f2) || true
    if ! version_at_least "${version:-0}" $oldest_bindgen; then
        if [ -n "${BINDGEN:-}" ] || ! command -v dpkg-query >/dev/null; then
            die "${BINDGEN:-bindgen} is missing or older than $oldest_bindgen:" \
                "install libclang, and run 'cargo install --locked bindgen-cli'"
        fi
        need_bindgen
    fi
    BINDGEN=$(command -v "${BINDGEN:-bindgen}")
}

# Says so, and how to sign, if the kernel will load only signed modules.
signing_advice() {
    local reason='' option
    for option in MODULE_SIG_FORCE LOCK_DOWN_KERNEL_FORCE_{INTEGRITY,CONFIDENTIALITY}; do
        if enabled "$option"; then reason=CONFIG_$option; fi
    done
    if [ -d "/lib/modules/$release" ] && { grep -qsx Y /sys/module/module/parameters/sig_enforce ||
        grep -qsE '\[(integrity|confidentiality)\]' /sys/kernel/security/lockdown; }; then
        reason="Secure Boot, lockdown or module.sig_enforce"
    fi
    [ -z "$reason" ] || echo "Linux $release loads only signed modules ($reason): run" \
        "'sudo make install SIGN_KEY=FILE SIGN_CERT=FILE' with a key that it trusts." \
        "docs/install.md says how to enrol one"
}
