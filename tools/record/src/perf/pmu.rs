// SPDX-License-Identifier: MIT OR GPL-2.0

//! perf's PMUs, from sysfs.

use std::path::PathBuf;

use ibs_client::Engine;
use perf_event_open_sys::bindings::PERF_TYPE_RAW;

use crate::cpus::CpuList;
use crate::procfs::read_value;

pub struct Pmu {
    folder: PathBuf,
    pub number: u32,
    /// The CPUs that have it, on a hybrid machine.
    pub cpus: Option<CpuList>,
    pub is_e_core: bool,
}

impl Pmu {
    fn named(name: &str) -> Option<Self> {
        let folder = PathBuf::from("/sys/bus/event_source/devices").join(name);
        Some(Self {
            number: read_value(folder.join("type"))?.parse().ok()?,
            cpus: None,
            is_e_core: false,
            folder,
        })
    }

    pub fn ibs_name(engine: Engine) -> &'static str {
        match engine {
            Engine::Fetch => "ibs_fetch",
            _ => "ibs_op",
        }
    }

    /// That of an IBS engine.
    pub fn ibs(engine: Engine) -> Option<Self> {
        Self::named(Self::ibs_name(engine))
    }

    /// The core counters: one PMU, or one for each kind of core that has a CPU online.
    pub fn cores() -> Vec<Self> {
        let of_kind = |name| {
            let pmu = Self::named(name)?;
            Some(Self {
                cpus: Some(read_value(pmu.folder.join("cpus"))?.parse().ok()?),
                is_e_core: name != "cpu_core",
                ..pmu
            })
        };
        let kinds = ["cpu_core", "cpu_atom", "cpu_lowpower"].into_iter();
        let mut pmus: Vec<_> = kinds.filter_map(of_kind).collect();
        if pmus.is_empty() {
            pmus.push(Self {
                folder: "/sys/bus/event_source/devices/cpu".into(),
                number: PERF_TYPE_RAW,
                cpus: None,
                is_e_core: false,
            });
        }
        pmus
    }

    /// Whether this kernel lets its events have the field `name`.
    pub fn has_format(&self, name: &str) -> bool {
        self.folder.join("format").join(name).exists()
    }

    /// The highest `precise_ip`, which is 0 without PEBS.
    pub fn max_precise(&self) -> u64 {
        let text = read_value(self.folder.join("caps/max_precise"));
        text.and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}
