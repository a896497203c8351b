// SPDX-License-Identifier: GPL-2.0

//! The four MSRs that turn IBS on where Zen 1 firmware has hidden it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::counters::{Counters, Violation};
use crate::host::Refusal;
use crate::machine::Machine;

const CPUID_FEATURES: u32 = 0xc001_1005;
const DE_CFG: u32 = 0xc001_1029;
const LS_CFG: u32 = 0xc001_1020;
const CSTATE_CONFIG: u32 = 0xc001_0296;

const FEATURES_SHOW_IBS: u64 = 1 << 42;
const DE_CFG_ALLOW_IBS: u64 = 1 << 19;
const LS_CFG_NO_SPECULATIVE_LOCKS: u64 = 1 << 54;
const CSTATE_ALLOW_CC6: u64 = 0x40_4040;

// Each reset value has other bits set, so that a careless restore shows.
const FEATURES_AT_RESET: u64 = 0x35c2_33ff_2fd3_fbff;
const DE_CFG_AT_RESET: u64 = 0x2;
const LS_CFG_AT_RESET: u64 = 0x0206_8000_0000_0000;
const CSTATE_AT_RESET: u64 = 0x48_4848;

/// The registers that the threads of a core share.
pub struct CoreRegisters {
    de_cfg: AtomicU64,
    ls_cfg: AtomicU64,
    cstate_config: AtomicU64,
}

impl CoreRegisters {
    pub fn new() -> Self {
        Self {
            de_cfg: DE_CFG_AT_RESET.into(),
            ls_cfg: LS_CFG_AT_RESET.into(),
            cstate_config: CSTATE_AT_RESET.into(),
        }
    }
}

/// One thread's view of the four registers.
pub struct Switches {
    machine: &'static Machine,
    cpu: usize,
    core: &'static CoreRegisters,
    features: AtomicU64,
}

impl Switches {
    /// Also resets the core's registers.
    pub fn at_reset(machine: &'static Machine, cpu: usize) -> Self {
        let core = &machine.cores[cpu / machine.threads_per_core];
        core.de_cfg.store(DE_CFG_AT_RESET, SeqCst);
        core.ls_cfg.store(LS_CFG_AT_RESET, SeqCst);
        core.cstate_config.store(CSTATE_AT_RESET, SeqCst);
        Self {
            machine,
            cpu,
            core,
            features: FEATURES_AT_RESET.into(),
        }
    }

    fn register(&self, msr: u32) -> Result<&AtomicU64, Refusal> {
        match msr {
            CPUID_FEATURES => Ok(&self.features),
            DE_CFG => Ok(&self.core.de_cfg),
            LS_CFG => Ok(&self.core.ls_cfg),
            CSTATE_CONFIG => Ok(&self.core.cstate_config),
            _ => Err(Refusal::Unclaimed),
        }
    }

    pub fn read(&self, msr: u32) -> Result<u64, Refusal> {
        Ok(self.register(msr)?.load(SeqCst))
    }

    pub fn write(&self, counters: &mut Counters, msr: u32, value: u64) -> Result<(), Refusal> {
        let changed = self.register(msr)?.swap(value, SeqCst) ^ value;
        if msr == DE_CFG && changed & DE_CFG_ALLOW_IBS != 0 && self.sibling_is_online() {
            counters.flag(Violation::Zen1LiveSibling);
        }
        Ok(())
    }

    fn sibling_is_online(&self) -> bool {
        let core_of = |cpu| cpu / self.machine.threads_per_core;
        (self.machine.online.iter().enumerate()).any(|(cpu, online)| {
            cpu != self.cpu && core_of(cpu) == core_of(self.cpu) && online.load(SeqCst)
        })
    }

    pub fn show_ibs(&self) -> bool {
        self.features.load(SeqCst) & FEATURES_SHOW_IBS != 0
    }

    pub fn allow_samples(&self) -> bool {
        self.core.de_cfg.load(SeqCst) & DE_CFG_ALLOW_IBS != 0
    }

    /// Flags what should have been switched before an engine ran.
    pub fn check_running(&self, counters: &mut Counters) {
        if self.core.ls_cfg.load(SeqCst) & LS_CFG_NO_SPECULATIVE_LOCKS == 0 {
            counters.flag(Violation::Zen1LsCfg);
        }
        if self.core.cstate_config.load(SeqCst) & CSTATE_ALLOW_CC6 != 0 {
            counters.flag(Violation::Zen1Cc6);
        }
    }
}
