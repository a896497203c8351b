// SPDX-License-Identifier: MIT OR GPL-2.0

//! Each reason why sampling cannot work, with its remedy.

use std::fmt;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::anyhow;
use ibs_client::{abi, Cpu, Error, Recording};
use ibs_record::{procfs, Machine, PerfError};
use nix::unistd::Group;

/// The oldest kernel that the module can be built for.
const OLDEST_LINUX: (u32, u32) = (6, 12);

/// The error of a subcommand that finds no driver, with the advice that `ibs doctor` would give.
pub fn no_driver() -> anyhow::Error {
    anyhow!("{}", Problem::no_driver(&Machine::this()))
}

/// The error of a recording that has neither IBS nor PEBS, with the event that it could still have.
pub fn with_cpu_clock(problem: Problem) -> anyhow::Error {
    anyhow!("{problem}. For a profile of the code alone, use `-e cpu-clock`")
}

/// Replaces a device's error with its cause and remedy, if those are known.
pub fn explain(error: Error) -> anyhow::Error {
    match Problem::of_device(&Machine::this(), &error) {
        Some(problem) => anyhow!("{problem}"),
        None => error.into(),
    }
}

pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.cause, self.remedy)
    }
}

impl Problem {
    fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// Why a machine has none of the driver's devices.
    pub fn no_driver(machine: &Machine) -> Self {
        let pmus = Path::new("/sys/bus/event_source/devices");
        let linux_found_it = ["ibs_op", "ibs_fetch"]
            .iter()
            .any(|pmu| pmus.join(pmu).exists());
        let known = Self::of_cpu(machine)
            .or_else(|| Self::of_kernel(&machine.kernel_release, Path::new("/")));
        known.unwrap_or_else(|| {
            let mut remedy = String::from(
                "run `sudo modprobe ibs`; if that fails, `sudo dmesg | tail` says why",
            );
            if machine.is_amd() && !linux_found_it {
                remedy += ". Linux's own IBS driver has not started either, so firmware may not \
                           have set up the IBS interrupt: look for a firmware update";
            }
            Self::new("the ibs module is not loaded", remedy)
        })
    }

    /// Why the system under `root` has no module for this kernel, if that can be told.
    fn of_kernel(release: &str, root: &Path) -> Option<Self> {
        let mut numbers = release.split(['.', '-', '+']).map(str::parse::<u32>);
        if (numbers.next()?.ok()?, numbers.next()?.ok()?) < OLDEST_LINUX {
            let (major, minor) = OLDEST_LINUX;
            return Some(Self::new(
                format!("Linux {release} is too old for the ibs module"),
                format!("boot Linux {major}.{minor} or later"),
            ));
        }
        let modules = root.join("lib/modules").join(release);
        let index = fs::read_to_string(modules.join("modules.dep")).ok()?;
        if index.contains("/ibs.ko") || !root.join("var/lib/dkms/ibs").exists() {
            return None;
        }
        Some(Self::new(
            format!("the ibs module is not loaded, and DKMS has not built it for Linux {release}"),
            if modules.join("build").exists() {
                "run `sudo dkms autoinstall`, which builds it or says what is missing, and then \
                 `sudo modprobe ibs`"
                    .into()
            } else {
                format!(
                    "install linux-headers-{release} (Fedora: kernel-devel-{release}), and then \
                     run `sudo modprobe ibs`"
                )
            },
        ))
    }

    /// Why this CPU offers nothing to sample with, if it does not.
    fn of_cpu(machine: &Machine) -> Option<Self> {
        const ZEN1: &str = "run `sudo modprobe ibs zen1_enable=1`, which sets undocumented bits \
                            and can slow the machine";
        const FIRMWARE: &str = "enable IBS (Instruction-Based Sampling) in the firmware's setup";
        let technique = if machine.is_intel() { "PEBS" } else { "IBS" };
        let has_none = !machine.is_intel()
            && (!machine.is_amd() || machine.family < 0x10 || machine.family == 0x11);
        let is_zen1 = machine.is_amd() && Cpu::new(machine.family, machine.model, 0).quirks.zen1();
        Some(if machine.can_sample {
            return None;
        } else if has_none {
            Self::new(
                "this CPU has no IBS and no PEBS",
                "record on an AMD CPU of family 10h or later, or on an Intel CPU; `ibs report` and \
                 `ibs export` work anywhere",
            )
        } else if machine.hypervisor {
            let mut remedy = String::from("record on the host, or on a bare-metal instance");
            if is_zen1 {
                remedy += &format!(". Zen 1 firmware may hide it there too: then {ZEN1}");
            }
            Self::new(
                format!("this is a virtual machine, and its hypervisor offers no {technique}"),
                remedy,
            )
        } else if is_zen1 {
            Self::new(
                "firmware hides this Zen 1 CPU's IBS",
                format!("{FIRMWARE}; if it has no such switch, {ZEN1}"),
            )
        } else if machine.is_amd() {
            Self::new(
                "this CPU shows no IBS, most likely because firmware has turned it off",
                FIRMWARE,
            )
        } else {
            Self::new(
                "this CPU shows no PEBS",
                "see whether the firmware's setup restricts performance monitoring",
            )
        })
    }

    /// Why a trial of perf failed.
    pub fn of_perf_error(machine: &Machine, error: ibs_record::Error) -> Self {
        match error {
            ibs_record::Error::Perf(error) => Self::of_perf(machine, error),
            error => Self::unexpected(error),
        }
    }

    /// What to do about a refusal by perf.
    pub fn of_perf(machine: &Machine, error: PerfError) -> Self {
        let or_driver = match machine.can_sample {
            true => "; the ibs module has no such limit",
            false => "",
        };
        let remedy = match error {
            PerfError::NoPmu(_) => match Self::of_cpu(machine) {
                Some(problem) => return problem,
                None if machine.is_amd() => "firmware may not have set up the IBS interrupt: load \
                                             the ibs module, or look for a firmware update"
                    .into(),
                None => "this kernel may be older than the CPU: boot a newer one".into(),
            },
            PerfError::Paranoid { needed, .. } => format!(
                "use sudo, or have `sysctl kernel.perf_event_paranoid={needed}` run{or_driver}"
            ),
            PerfError::Forbidden => {
                format!("allow it there, as with `docker run --cap-add PERFMON`{or_driver}")
            }
            PerfError::NoCgroupController => format!("name its processes with -p{or_driver}"),
            PerfError::Absent => "record outside the sandbox, or with another kernel".into(),
            PerfError::LockedMemory => {
                "raise either, or use a smaller --buffer, or fewer CPUs with -C".into()
            }
            PerfError::Descriptors => format!("raise it, or name fewer threads with -t{or_driver}"),
            PerfError::Frequency(_) | PerfError::StackDepth(_) => {
                "ask for less, or have `sysctl` raise it".into()
            }
            _ => return Self::unexpected(error),
        };
        Self::new(error.to_string(), remedy)
    }

    /// What a device's error means, if it has a usual cause.
    pub fn of_device(machine: &Machine, error: &Error) -> Option<Self> {
        let Error::System {
            action,
            path,
            source,
            ..
        } = error
        else {
            return None;
        };
        let node = path.display();
        Some(match (*action, source.raw_os_error()?) {
            ("open", libc::ENOENT) if path == Path::new(Recording::PATH) => Self::new(
                format!("the module is loaded, but {node} does not exist"),
                "in a container, pass it in; otherwise the loaded module is older than this \
                 command, so run `sudo modprobe -r ibs && sudo modprobe ibs`",
            ),
            ("open", libc::EUSERS) => Self::new(
                format!("you have {} recordings open, which is the limit", abi::IBS_MAX_RECORDINGS),
                "end one of them",
            ),
            ("open", libc::ENOENT) => Self::new(
                format!("the module is loaded, but {node} does not exist"),
                "in a container, pass /dev/cpu in; otherwise this CPU lacks the engine, or \
                 `sudo dmesg | tail` says why it was left out",
            ),
            ("open", libc::EACCES) => Self::new(
                format!("you have no permission to open {node}"),
                access_remedy(fs::metadata(path).ok().as_ref()),
            ),
            ("open", libc::EPERM) => Self::new(
                format!("a container's or service's device policy forbids {node}"),
                "allow the device there, as with `docker run --device` or systemd's DeviceAllow=",
            ),
            ("open", libc::EBUSY) => Self::new(
                format!(
                    "{node} is in use by {}",
                    holder(path).unwrap_or("another program".into())
                ),
                "a device has one user at a time, so end that one",
            ),
            ("enable", libc::EBUSY) if machine.is_intel() => Self::new(
                format!("perf holds every counter that {node} could use"),
                "end the other profiler",
            ),
            ("enable", libc::EBUSY) => Self::new(
                format!("perf or a recording is using the engine of {node}"),
                "end that recording or perf session (ibs_op, ibs_fetch, `perf mem`, `perf c2c` and precise \
                 events such as cycles:p all use IBS)",
            ),
            _ => return None,
        })
    }

    pub fn unexpected(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(
            format!("{:#}", anyhow::Error::new(error)),
            "`sudo dmesg | tail` may say more",
        )
    }
}

fn access_remedy(node: Option<&Metadata>) -> String {
    let group = node
        .filter(|node| node.mode() & 0o060 == 0o060)
        .and_then(|node| Group::from_gid(node.gid().into()).ok()?);
    match group {
        Some(Group { name: group, .. }) => {
            format!("run `sudo usermod -aG {group} $USER` and log in again, or use sudo")
        }
        None => "use sudo, or have the administrator give a group read and write access to the \
                 nodes, which lets its members sample their own programs"
            .into(),
    }
}

/// The process that has `node` open, if this user may see it.
fn holder(node: &Path) -> Option<String> {
    let holds = |pid: &i32| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target == node))
    };
    let pid = procfs::pids().into_iter().find(holds)?;
    Some(format!("{} (pid {pid})", procfs::name(pid)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagnosis(vendor: &str, family: u32, hypervisor: bool, can_sample: bool) -> String {
        let mut machine = Machine::default();
        (machine.vendor, machine.family, machine.model) = (vendor.into(), family, 1);
        (machine.hypervisor, machine.can_sample) = (hypervisor, can_sample);
        Problem::of_cpu(&machine).map_or("fine".into(), |problem| problem.to_string())
    }

    #[test]
    fn each_cpu_without_sampling_gets_its_own_cause() {
        for (vendor, family, hypervisor, expected) in [
            ("CentaurHauls", 7, false, "has no IBS and no PEBS"),
            ("AuthenticAMD", 0xf, true, "has no IBS and no PEBS"),
            ("AuthenticAMD", 0x19, true, "hypervisor offers no IBS"),
            ("AuthenticAMD", 0x19, false, "firmware has turned it off"),
            ("AuthenticAMD", 0x17, false, "zen1_enable=1"),
            ("GenuineIntel", 6, true, "hypervisor offers no PEBS"),
            ("GenuineIntel", 6, false, "shows no PEBS"),
        ] {
            let found = diagnosis(vendor, family, hypervisor, false);
            assert!(found.contains(expected), "{vendor} {family}: {found}");
        }
        assert_eq!(diagnosis("AuthenticAMD", 0x19, true, true), "fine");
    }

    #[test]
    fn each_kernel_without_a_module_gets_its_own_remedy() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let advice = |release| Problem::of_kernel(release, root).map(|problem| problem.remedy);
        for old in ["5.14.0-570.el9.x86_64", "6.8.0-31-generic", "6.11-rc1"] {
            assert_eq!(advice(old).unwrap(), "boot Linux 6.12 or later");
        }
        assert_eq!(advice("7.0.0"), None);
        assert_eq!(advice(""), None);

        let release = "6.12.1+deb13-amd64";
        let modules = root.join("lib/modules").join(release);
        fs::create_dir_all(&modules).unwrap();
        fs::write(modules.join("modules.dep"), "kernel/lib/libs.ko.xz:\n").unwrap();
        assert_eq!(advice(release), None, "DKMS does not know the module");
        fs::create_dir_all(root.join("var/lib/dkms/ibs")).unwrap();
        assert!(advice(release).unwrap().contains("linux-headers-6.12.1+"));
        fs::create_dir(modules.join("build")).unwrap();
        assert!(advice(release).unwrap().contains("dkms autoinstall"));
        fs::write(modules.join("modules.dep"), "updates/dkms/ibs.ko.xz:\n").unwrap();
        assert_eq!(advice(release), None);
    }
}
