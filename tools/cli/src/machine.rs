// SPDX-License-Identifier: MIT OR GPL-2.0

//! What this machine is.

use std::path::Path;

use ibs_client::{Device, Engine};
use raw_cpuid::CpuId;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub vendor: String,
    pub name: String,
    pub family: u32,
    pub model: u32,
    pub stepping: u32,
    pub hypervisor: bool,
    /// CPUID shows IBS, or on Intel the debug store that PEBS writes to.
    pub can_sample: bool,
    pub host_name: String,
    pub kernel_release: String,
}

impl Machine {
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
            machine.can_sample |= machine.is_intel() && features.has_ds();
        }
        machine
    }

    pub fn is_intel(&self) -> bool {
        self.vendor == "GenuineIntel"
    }

    pub fn is_amd(&self) -> bool {
        matches!(&*self.vendor, "AuthenticAMD" | "HygonGenuine")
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
    pub fn engines_on(&self, cpu: u32) -> impl Iterator<Item = Engine> {
        self.engines()
            .iter()
            .copied()
            .filter(move |&engine| Device::path(engine, cpu).exists())
    }

    /// A CPU may have just one engine. If it has no node at all, trying one will say why.
    pub fn engines_to_try(&self, cpu: u32) -> Vec<Engine> {
        let present: Vec<_> = self.engines_on(cpu).collect();
        if present.is_empty() {
            self.engines()[..1].to_vec()
        } else {
            present
        }
    }

    pub fn technique(&self) -> &'static str {
        if self.is_intel() {
            "PEBS"
        } else {
            "IBS"
        }
    }

    pub fn describe_cpu(&self) -> String {
        let Self {
            name,
            family,
            model,
            stepping,
            ..
        } = self;
        let place = if self.hypervisor {
            ", under a hypervisor"
        } else {
            ""
        };
        format!("{name} (family {family:X}h, model {model:02X}h, stepping {stepping}){place}")
    }
}

/// A one-line file of procfs or sysfs.
pub fn setting(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into())
}
