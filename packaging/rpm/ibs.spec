# SPDX-License-Identifier: GPL-2.0
# Built by `make rpm`, which defines ibs_version and makes the tarball.
# The packages have not been installed on any distribution that uses RPM.

# With this, the command in $CARGO_TARGET_DIR is packaged as it is.
%bcond_with prebuilt

# A release build has no debug information to split off.
%global debug_package %{nil}
%global _build_id_links none
%global dkms_source /usr/src/ibs-%{version}
# Cargo checks the vendored crates' checksums, so their files must stay as they are.
%global __brp_mangle_shebangs_exclude_from ^%{dkms_source}/

Name:           ibs
Version:        %{ibs_version}
Release:        1%{?dist}
Summary:        Sampling with AMD IBS and Intel PEBS
License:        GPL-2.0-only AND MIT AND Unicode-3.0
Source0:        ibs-%{version}.tar.gz
ExclusiveArch:  x86_64
BuildRequires:  cargo >= 1.85, gcc

%description
A kernel module that delivers raw samples of AMD Instruction-Based Sampling and
Intel PEBS, and the tools that record and analyse them.

%package dkms
Summary:        Driver for AMD IBS and Intel PEBS sampling (DKMS source)
BuildArch:      noarch
AutoReqProv:    no
Requires:       dkms >= 3.0, kernel-devel, bash, binutils, gcc, make, util-linux
Requires:       rust >= 1.85, cargo >= 1.85, (bindgen-cli >= 0.71.1 or rust-bindgen >= 0.71.1)
Requires(preun): dkms
# For a kernel whose headers have no Rust metadata.
Recommends:     rust-src, xz
Recommends:     ibs-tools

%description dkms
The ibs kernel module delivers raw samples of AMD Instruction-Based Sampling
and Intel PEBS through devices under /dev/cpu. It needs Linux 6.12 or later.

%package tools
Summary:        Find slow code and slow data with AMD IBS or Intel PEBS
License:        MIT AND Apache-2.0 AND GPL-2.0-only AND GPL-2.0-only WITH Linux-syscall-note
Requires(pre):  /usr/sbin/groupadd
Suggests:       ibs-dkms, elfutils-debuginfod-client

%description tools
The ibs command records samples from the ibs kernel module, reports on them and
exports them. This package also has the module's C header, and a udev rule that
lets members of group ibs sample their own programs.

%prep
%setup -q

%build
%if %{without prebuilt}
cargo build --release --locked
%endif

%install
packaging/dkms-source "%{buildroot}%{dkms_source}"
packaging/tools-files "%{buildroot}"
mv "%{buildroot}"/usr/share/zsh/vendor-completions "%{buildroot}"/usr/share/zsh/site-functions

# In an upgrade, the old package's preun runs after the new one's post, but before its posttrans.
%posttrans dkms
%{dkms_source}/packaging/dkms/modules install

%transfiletriggerin dkms -- /usr/src/kernels
%{dkms_source}/packaging/dkms/modules install

%preun dkms
%{dkms_source}/packaging/dkms/modules remove

%postun dkms
if [ "$1" = 0 ]; then rm -rf /var/cache/ibs-dkms; fi

%pre tools
groupadd --force --system ibs

%post tools
if [ -S /run/udev/control ] && udevadm control --reload; then
    udevadm trigger --subsystem-match=ibs || true
fi

%files dkms
%license LICENSE LICENSES
%{dkms_source}

%files tools
%license LICENSE LICENSES
/usr/bin/ibs
/usr/include/ibs*.h
/usr/lib/udev/rules.d/60-ibs.rules
/usr/share/bash-completion/completions/ibs
/usr/share/fish/vendor_completions.d/ibs.fish
/usr/share/zsh/site-functions/_ibs
/usr/share/man/man1/ibs*.1*
%doc /usr/share/doc/ibs-tools
