// SPDX-License-Identifier: MIT OR GPL-2.0

//! What this machine is.

use std::path::Path;

use ibs_client::{Device, Engine, Recording};
use raw_cpuid::{cpuid, CpuId};

/// A machine's CPU and kernel, as CPUID and `uname` give them. It needs no driver.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Machine {
    /// The CPU's vendor, such as `AuthenticAMD`.
    pub vendor: String,
    /// Its brand string.
    pub name: String,
    /// Its family, with the extension added.
    pub family: u32,
    /// Its model, with the extension.
    pub model: u32,
    /// Its stepping.
    pub stepping: u32,
    /// It is a virtual machine.
    pub hypervisor: bool,
    /// CPUID shows IBS, or on Intel architectural PEBS or the debug store that older PEBS writes to.
    pub can_sample: bool,
    /// As `uname -n`.
    pub host_name: String,
    /// As `uname -r`.
    pub kernel_release: String,
}

fn has_architectural_pebs() -> bool {
    const LEAF: u32 = 0x23;
    const PEBS_SUBLEAVES: u32 = 0b11 << 4;
    cpuid!(0).eax >= LEAF && cpuid!(LEAF).eax & PEBS_SUBLEAVES == PEBS_SUBLEAVES
}

impl Machine {
    /// The machine that this process runs on.
    pub fn this() -> Self {
        let cpuid = CpuId::new();
        let names = rustix::system::uname();
        let mut machine = Self {
            vendor: cpuid
                .get_vendor_info()
                .map(|vendor| vendor.as_str().into())
                .unwrap_or_default(),
            name: cpuid
                .get_processor_brand_string()
                .map(|name| name.as_str().into())
                .unwrap_or_default(),
            can_sample: cpuid
                .get_extended_processor_and_feature_identifiers()
                .is_some_and(|ids| ids.has_ibs()),
            host_name: names.nodename().to_string_lossy().into(),
            kernel_release: names.release().to_string_lossy().into(),
            ..Self::default()
        };
        if let Some(features) = cpuid.get_feature_info() {
            machine.family = features.family_id().into();
            machine.model = features.model_id().into();
            machine.stepping = features.stepping_id().into();
            machine.hypervisor = features.has_hypervisor();
            machine.can_sample |=
                machine.is_intel() && (features.has_ds() || has_architectural_pebs());
        }
        machine
    }

    /// Whether the CPU is Intel's, and so samples with PEBS.
    pub fn is_intel(&self) -> bool {
        self.vendor == "GenuineIntel"
    }

    /// Whether the CPU is AMD's or Hygon's, and so samples with IBS.
    pub fn is_amd(&self) -> bool {
        matches!(&*self.vendor, "AuthenticAMD" | "HygonGenuine")
    }

    /// The first two numbers of [`Self::kernel_release`].
    pub fn kernel_version(&self) -> Option<(u32, u32)> {
        let mut numbers = self.kernel_release.split(['.', '-', '+']).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// EAX of CPUID leaf 0x8000001B, or 0 if this CPU has none.
    pub(crate) fn ibs_capabilities(&self) -> u32 {
        const LEAF: u32 = 0x8000_001b;
        match self.is_amd() && cpuid!(0x8000_0000u32).eax >= LEAF {
            true => cpuid!(LEAF).eax,
            false => 0,
        }
    }

    /// The engines that this vendor's CPUs can have.
    pub fn engines(&self) -> &'static [Engine] {
        if self.is_intel() {
            &[Engine::Pebs]
        } else {
            &[Engine::Op, Engine::Fetch]
        }
    }

    /// Those of them that have a node on `cpu`.
    fn engines_on(&self, cpu: u32) -> impl Iterator<Item = Engine> {
        self.engines()
            .iter()
            .copied()
            .filter(move |&engine| Device::path(engine, cpu).exists())
    }

    /// The engines that have a node on `cpu`. If none has, it gives the first engine of this
    /// vendor, so that the error from opening that says why.
    pub fn engines_to_try(&self, cpu: u32) -> Vec<Engine> {
        let present: Vec<_> = self.engines_on(cpu).collect();
        if present.is_empty() {
            self.engines()[..1].to_vec()
        } else {
            present
        }
    }

    /// Whether the ibs module is loaded, as far as this process can see.
    pub fn has_driver(&self) -> bool {
        // A container may have been given the nodes without the driver's part of sysfs.
        let paths = [Recording::PATH, "/sys/class/ibs"];
        paths.iter().any(|path| Path::new(path).exists()) || self.engines_on(0).next().is_some()
    }
}
