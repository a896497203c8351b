// SPDX-License-Identifier: MIT OR GPL-2.0

//! Knows the kernel's symbols throughout a recording, as modules and BPF programs come and go.

use std::convert::Infallible;

use ibs_trace::{CodeSymbols, Event, KernelSymbols};

use super::ksymbols::Ksymbols;
use super::modules::Modules;
use super::worker::{symbol_events, Task};
use crate::kernel::SortedAddresses;

pub struct KernelWatch {
    /// The lines of the kernel proper.
    kallsyms: String,
    modules: Modules,
    ksymbols: Option<Ksymbols>,
}

impl KernelWatch {
    /// This reads `/proc/kallsyms`, which takes long enough to show in a recording of whole CPUs.
    pub fn new() -> Self {
        let mut ksymbols = Ksymbols::open();
        let (modules, kallsyms) = Modules::new();
        ksymbols
            .iter_mut()
            .for_each(|k| k.add_present(&kallsyms, 0));
        Self {
            kallsyms: kallsyms.into_kernel_lines(),
            modules,
            ksymbols,
        }
    }

    /// The symbols at the `sampled` addresses, so that a report can be made after a reboot.
    pub fn events(self, sampled: &SortedAddresses) -> Vec<Event> {
        if sampled.is_empty() {
            return Vec::new();
        }
        let mut lasting = sampled.symbols(&(self.kallsyms + &self.modules.lasting_lines()));
        for symbol in lasting
            .iter_mut()
            .filter(|symbol| !symbol.module.is_empty())
        {
            symbol.build_id = self.modules.build_id(&symbol.module);
        }
        let lasting = lasting.chunks(10_000).map(|part| {
            let mut event = KernelSymbols::default();
            event.symbols = part.to_vec();
            event.into()
        });
        let mut passing = self.modules.into_passing(sampled);
        passing.extend(self.ksymbols.into_iter().flat_map(Ksymbols::into_symbols));
        passing.retain(|symbol| sampled.has_any(symbol.start..symbol.end));
        (lasting.chain(symbol_events(&CodeSymbols::default(), passing))).collect()
    }
}

impl Task for KernelWatch {
    type Request = Infallible;

    const NAME: &str = "ibs-kernel";

    fn run(&mut self, _: Vec<Infallible>) {
        self.ksymbols.iter_mut().for_each(Ksymbols::read);
        self.modules.poll();
    }

    fn is_polling(&self) -> bool {
        true
    }

    fn finish(&mut self) {
        self.run(Vec::new());
    }
}
