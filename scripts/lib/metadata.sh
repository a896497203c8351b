# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # common.sh and own-kernel.sh set them.
# Regenerates the Rust metadata that a distribution's kernel headers lack, from the kernel's source.
# The result is a folder in the cache: links to the headers, and beside them what was missing.

has_metadata() { [ -f "$1/rust/libkernel.rmeta" ]; }

# Where the completed headers of $kdir belong.
completed_headers() {
    echo "$cache/headers/$release-$({
        echo "$kdir" && cat "$kernel_config" "$kdir/Module.symvers" "${BASH_SOURCE[0]}"
    } | digest)"
}

# Sets $kernel_source to a tree or a tarball.
find_kernel_source() {
    local package wanted installed lacking="the headers of Linux $release have no Rust metadata"
    if [ -n "${KSRC:-}" ]; then
        kernel_source=$(realpath -qe -- "$KSRC") || die "KSRC: there is no $KSRC"
        return
    fi
    package=linux-source-$(cut -d. -f1,2 <<<"$kernel_version")
    kernel_source=/usr/src/$package.tar.xz
    wanted=$(sed -n 's/.*LINUX_PACKAGE_ID " Debian \(.*\)"/\1/p' "$kdir/include/generated/package.h" \
        2>/dev/null) || true
    installed=$(dpkg-query -Wf '${Version}' "$package" 2>/dev/null) || true
    [[ -f $kernel_source && ${wanted:-$installed} = "$installed" ]] ||
        die "$lacking, and making it needs the source of exactly that kernel: run" \
            "'sudo apt install $package${wanted:+=$wanted}', or set KSRC to its tree or tarball"
}

# The bindings must come out as they did for the kernel, so bindgen must be the same too.
choose_metadata_tools() {
    local wanted tool
    wanted=$(config BINDGEN_VERSION_TEXT)
    BINDGEN=$(with_version "$wanted" "${BINDGEN:-bindgen}" /usr/bin/bindgen "$cache"/bindgen-*/bin/bindgen) ||
        die "Linux $release was built with $wanted: install that (Debian: sudo apt install bindgen)," \
            "or run 'cargo install --locked bindgen-cli@${wanted#* }'"
    export RUST_LIB_SRC=${RUST_LIB_SRC:-$("$RUSTC" --print sysroot)/lib/rustlib/src/rust/library}
    [ -d "$RUST_LIB_SRC/core" ] ||
        die "the library source of $RUSTC is missing: run 'sudo apt install rust-src' or" \
            "'rustup component add rust-src', or set RUST_LIB_SRC"
    for tool in bc bison flex xz; do
        command -v $tool >/dev/null ||
            die "$tool is missing (Debian: sudo apt install bc bison flex xz-utils libssl-dev)"
    done
}

# The options of a configuration, less those that only name a tool or a key.
options_in() {
    grep '^CONFIG_' "$1" | tr -d '"' | sort |
        grep -vE '_VERSION(_TEXT)?=|^CONFIG_(CC_CAN_LINK|OPENSSL_|MODULE_SIG_(KEY|ALL)|SYSTEM_TRUSTED_KEYS)'
}

# link_entries FROM TO: links what TO does not have yet.
link_entries() {
    local entry
    for entry in "$1"/* "$1"/.[!.]*; do
        [[ ! -e $entry || -e $2/${entry##*/} ]] || ln -s "$entry" "$2/"
    done
}

# complete_headers DIR MAKE-ARGUMENT...
complete_headers() {
    local headers=$1 work=$1/work source=$kernel_source version changed kbuild
    say "Making the Rust metadata of Linux $release (about 2 minutes; it is cached in $headers)"
    find "$headers" -mindepth 1 -delete
    mkdir -p "$work"/{source,objects}
    # shellcheck disable=SC2064  # The source is large, so a failed run must not leave it.
    trap "rm -rf ${work@Q}" EXIT
    if [ ! -d "$source" ]; then
        source=$work/source
        logged "metadata-$release" tar -C "$source" --strip-components=1 --no-same-owner \
            --exclude='*/drivers/*.c' --exclude='*/drm/amd/include' --exclude='*.dts*' -xf "$kernel_source"
    fi
    version=$(make -s -C "$source" kernelversion 2>/dev/null) || die "$kernel_source is not the source of Linux"
    [ "$version" = "$kernel_version" ] ||
        die "$kernel_source is Linux $version: set KSRC to the source of $kernel_version"

    kbuild=(make -C "$source" O="$work/objects" KERNELRELEASE="$release" "${@:2}")
    cp "$kernel_config" "$work/objects/.config"
    logged "metadata-$release" "${kbuild[@]}" olddefconfig
    # Another configuration means other struct layouts, which nothing would notice until a crash.
    changed=$(comm -3 <(options_in "$kernel_config") <(options_in "$work/objects/.config") |
        tr -d '\t' | cut -d= -f1 | sort -u | xargs)
    [ -z "$changed" ] || die "this source and these tools change the configuration of Linux $release:" \
        "install the source, compiler, binutils and pahole that built it. They change: $changed"
    # The two options are hidden from make alone, which then builds no objtool and no libbpf.
    logged "metadata-$release" "${kbuild[@]}" -j"$(nproc)" CONFIG_OBJTOOL= CONFIG_DEBUG_INFO_BTF= prepare

    mkdir -p "$headers"/{rust/helpers,scripts}
    (cd "$work/objects" && find rust scripts/target.json \
        \( -name '*.rmeta' -o -name 'lib*.so' -o -name '*.bc' -o -name target.json \) \
        -not -path 'rust/host/*' -exec cp {} "$headers/{}" \;)
    link_entries "$kdir/scripts" "$headers/scripts"
    link_entries "$kdir" "$headers"
}

forget_removed_kernels() {
    local headers
    for headers in "$cache"/headers/*/; do
        [[ ! -e $headers/.done || -e $headers/Module.symvers ]] || rm -rf "$headers" "${headers%/}.lock"
    done
}
