# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # common.sh sets $cache.
# A Debian 13 root with the stock backports kernel, kept in the cache.

debian=$cache/debian-13
debian_root=$debian/files

# in_root [--offline] COMMAND...: the mounts are private, so none outlives COMMAND.
in_root() {
    local network=()
    if [ "$1" = --offline ]; then
        network=(--net)
        shift
    fi
    # shellcheck disable=SC2016  # The inner shell expands them.
    unshare --mount --pid --fork --kill-child "${network[@]}" sh -ec '
        mount -t proc proc "$0/proc"
        exec chroot "$0" "$@"' "$debian_root" \
        env -i PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@"
}

apt_install() { in_root apt-get install -y --no-install-recommends "$@"; }

# The package linux-image-amd64 would add only an initramfs, and this test makes its own.
install_kernel() {
    local release version
    in_root apt-get update
    apt_install -t trixie-backports linux-headers-amd64 || return
    release=$(kernel_release)
    # shellcheck disable=SC2016  # dpkg expands the field.
    version=$(in_root dpkg-query -Wf '${Version}' "linux-headers-$release")
    apt_install "linux-binary-$release" "linux-modules-$release" "linux-source-${version%.*-*}=$version"
}

kernel_release() {
    local modules=("$debian_root"/usr/lib/modules/*)
    echo "${modules[0]##*/}"
}

make_root() {
    local mirror
    mirror=$(debian_mirror)
    say "Making a Debian 13 root (about 3 minutes; it is cached in $debian)"
    rm -rf "$debian_root"
    logged debian-root unshare --mount mmdebstrap --mode=root --variant=apt \
        --include=systemd-sysv,udev,kmod,busybox-static --aptopt='Acquire::Languages "none"' \
        --dpkgopt=force-unsafe-io \
        trixie "$debian_root" "deb $mirror trixie main" "deb $mirror trixie-backports main"
    logged debian-kernel install_kernel
}
