// SPDX-License-Identifier: GPL-2.0

//! Tells the reader the mappings of the code that a thread's stack returns to.
//!
//! After a change to the address space, each sample has its thread look up the addresses on its own
//! stack. That takes no longer in a process with many mappings. Once enough samples have found the
//! space unchanged, all its executable mappings are reported, and later samples need nothing.

use super::maps::{Maps, Sampled};
use super::report::SampledThread;
use super::session::Thread;
use crate::os::address_space::{keep_code, next_code, own_mapping_count};
use crate::os::stack::StackWalker;
use ibs_core::recording::callers::StackSample;
use ibs_core::recording::stacks::StackOptions;
use kernel::prelude::*;

/// Going through all mappings is due after one sample for every so many of them.
const MAPPINGS_A_SAMPLE: usize = 32;

impl Thread {
    /// Writes the records that the stack of its pending sample needs. This may block.
    pub(super) fn report_callers(&self) {
        let (callers, options) = (&self.callers, &self.session.template.setup.stacks);
        let (Some(sample), Some(options)) = (callers.pending(), options) else {
            return;
        };
        let is_complete = SampledThread::of_program(self, sample.version.execs())
            .filter(|_| self.runs_program_of(sample))
            .is_some_and(|(thread, maps)| self.report_code(&thread, &maps, options, sample));
        callers.finish(is_complete.then_some(sample.version));
    }

    /// Whether it still runs the program of `sample`, and the opener may still see it. If not, even an
    /// address at which it has code must not reach the reader.
    fn runs_program_of(&self, sample: StackSample) -> bool {
        let (creds, execs) = (&self.session.creds, sample.version.execs());
        (self.task()).with(|task| task.execs() == execs && creds.may_see_task(task))
    }

    /// Says whether the reader now has every executable mapping of the sample's version.
    fn report_code(
        &self,
        thread: &impl Sampled,
        maps: &Maps,
        options: &StackOptions,
        sample: StackSample,
    ) -> bool {
        let then = (sample.tsc, sample.version);
        let Some(samples) = maps.count_stack(then) else {
            return true;
        };
        // The caller that ends a recording cannot read this thread's stack.
        let has_stack = self.task().is_calling()
            && self.report_own_stack(thread, maps, options, sample).is_ok();
        if has_stack && samples * MAPPINGS_A_SAMPLE < own_mapping_count() {
            return false;
        }
        // Records that no sample is known to need must not crowd out those that are.
        let may_go_on = || !has_stack || self.session.output.has_task_room();
        let mut address = 0;
        let is_complete = loop {
            let found = next_code(self.task(), address).ok();
            // Checking last leaves no gap, if the caller is another thread.
            let Some((start, changes)) = found.filter(|_| self.runs_program_of(sample)) else {
                break false;
            };
            let is_unchanged = changes == sample.version.changes();
            let Some(start) = start.filter(|_| is_unchanged || !has_stack) else {
                break is_unchanged;
            };
            match may_go_on().then(|| maps.resolve(thread, start, then)) {
                Some(Some((_, range))) => address = range.end,
                _ => break false,
            }
        };
        maps.end_code_scan(then, is_complete);
        is_complete
    }

    fn report_own_stack(
        &self,
        thread: &impl Sampled,
        maps: &Maps,
        options: &StackOptions,
        sample: StackSample,
    ) -> Result {
        let mut numbers = StackWalker::new(*options, false).own_numbers()?;
        // The thread may have run a few instructions between the NMI and the interrupt that follows it.
        numbers.push(sample.ip, GFP_KERNEL_ACCOUNT)?;
        let code = keep_code(&mut numbers)?;
        // Another thread may have made the process undumpable while this one waited.
        self.runs_program_of(sample).then_some(()).ok_or(EPERM)?;
        for &address in code {
            maps.resolve(thread, address, (sample.tsc, sample.version));
        }
        Ok(())
    }
}
