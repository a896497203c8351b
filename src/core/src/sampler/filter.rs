// SPDX-License-Identifier: MIT OR GPL-2.0

//! The client's filters, for any kind of sample.
//!
//! They run in two stages, so that a sample which fails early costs no further register reads.

use crate::abi::{self, ibs_config};
use crate::accounts::Filtered;
use crate::decode::{is_kernel_address, Fetch, Op, Pebs, Source};
use crate::host::{Registration, Task};
use crate::when;

/// What filters ask of a sample. `None` means that it cannot say.
pub(super) trait Facts: Copy {
    fn ip(self) -> Option<u64>;
    /// Its `IBS_KIND_*`.
    fn kinds(self) -> u32;
    fn cache_miss(self) -> Option<bool>;
    fn latency(self) -> Option<u64>;
    // The rest are known only in the second stage.
    fn data_address(self) -> Option<u64>;
    fn l3_miss(self) -> Option<bool>;
    fn source(self) -> Option<Source>;
}

impl Facts for Op<'_> {
    #[inline(always)]
    fn ip(self) -> Option<u64> {
        self.ip()
    }

    #[inline(always)]
    fn kinds(self) -> u32 {
        let streaming = self.is_streaming_store() == Some(true);
        when(self.is_load(), abi::IBS_KIND_LOAD)
            | when(self.is_store(), abi::IBS_KIND_STORE)
            | when(self.branch().is_some(), abi::IBS_KIND_BRANCH)
            | when(self.is_locked(), abi::IBS_KIND_LOCKED)
            | when(streaming, abi::IBS_KIND_STREAMING_STORE)
    }

    #[inline(always)]
    fn cache_miss(self) -> Option<bool> {
        self.cache_miss()
    }

    #[inline(always)]
    fn latency(self) -> Option<u64> {
        self.miss_latency().map(u64::from)
    }

    #[inline(always)]
    fn data_address(self) -> Option<u64> {
        self.data_address()
    }

    #[inline(always)]
    fn l3_miss(self) -> Option<bool> {
        if self.is_load() {
            self.source().map(Source::is_beyond_l3)
        } else {
            self.l2_miss()
        }
    }

    #[inline(always)]
    fn source(self) -> Option<Source> {
        self.source()
    }
}

impl Facts for Fetch<'_> {
    #[inline(always)]
    fn ip(self) -> Option<u64> {
        self.ip()
    }

    #[inline(always)]
    fn kinds(self) -> u32 {
        0
    }

    #[inline(always)]
    fn cache_miss(self) -> Option<bool> {
        self.cache_miss()
    }

    #[inline(always)]
    fn latency(self) -> Option<u64> {
        self.latency().map(u64::from)
    }

    #[inline(always)]
    fn data_address(self) -> Option<u64> {
        None
    }

    #[inline(always)]
    fn l3_miss(self) -> Option<bool> {
        self.l3_miss()
    }

    #[inline(always)]
    fn source(self) -> Option<Source> {
        None
    }
}

impl Facts for Pebs<'_> {
    #[inline(always)]
    fn ip(self) -> Option<u64> {
        self.ip()
    }

    #[inline(always)]
    fn kinds(self) -> u32 {
        when(self.is_load(), abi::IBS_KIND_LOAD)
            | when(self.is_store(), abi::IBS_KIND_STORE)
            | when(self.is_locked(), abi::IBS_KIND_LOCKED)
    }

    #[inline(always)]
    fn cache_miss(self) -> Option<bool> {
        self.cache_miss()
    }

    #[inline(always)]
    fn latency(self) -> Option<u64> {
        self.latency()
    }

    #[inline(always)]
    fn data_address(self) -> Option<u64> {
        self.data_address()
    }

    #[inline(always)]
    fn l3_miss(self) -> Option<bool> {
        self.source().map(Source::is_beyond_l3)
    }

    #[inline(always)]
    fn source(self) -> Option<Source> {
        self.source()
    }
}

/// Addresses from `start` up to `end`. An `end` of 0 means that there is no such filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    #[inline(always)]
    fn admits(self, address: Option<u64>) -> bool {
        self.end == 0 || address.is_some_and(|address| (self.start..self.end).contains(&address))
    }
}

/// The filters of an [`ibs_config`]. The default passes everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Filter {
    require: u32,
    kinds: u32,
    sources: u32,
    min_latency: u32,
    code: Span,
    data: Span,
    has_target: bool,
}

#[inline(always)]
fn test(passes: bool, reason: Filtered) -> Result<(), Filtered> {
    passes.then_some(()).ok_or(reason)
}

impl Filter {
    pub(super) fn new(config: &ibs_config) -> Self {
        Self {
            require: config.require,
            kinds: config.kinds,
            sources: config.sources,
            min_latency: config.min_latency,
            code: Span {
                start: config.code_start,
                end: config.code_end,
            },
            data: Span {
                start: config.data_start,
                end: config.data_end,
            },
            has_target: config.target_type != abi::IBS_TARGET_NONE,
        }
    }

    /// Whether telling a store's kind takes its OpData2.
    #[inline(always)]
    pub(super) fn needs_streaming_flag(&self) -> bool {
        self.kinds & abi::IBS_KIND_STREAMING_STORE != 0
    }

    /// True unless the client has asked for `requirement` and it is not `met`.
    #[inline(always)]
    fn allows(&self, requirement: u32, met: impl FnOnce() -> bool) -> bool {
        self.require & requirement == 0 || met()
    }

    #[inline(always)]
    fn admits_task(&self, task: &impl Task) -> bool {
        self.allows(abi::IBS_REQUIRE_NOT_IDLE, || !task.is_idle())
            && (!self.has_target || task.is_target())
            && self.allows(abi::IBS_REQUIRE_REGISTERED, || {
                task.registration() != Registration::Others
            })
    }

    #[inline(always)]
    pub(super) fn first_stage(&self, sample: impl Facts, task: &impl Task) -> Result<(), Filtered> {
        let in_kernel = sample.ip().map(is_kernel_address);
        let mode = self.allows(abi::IBS_REQUIRE_USER, || in_kernel == Some(false))
            && self.allows(abi::IBS_REQUIRE_KERNEL, || in_kernel == Some(true));
        test(mode, Filtered::Mode)?;
        test(self.code.admits(sample.ip()), Filtered::Code)?;
        let kind = self.kinds == 0 || self.kinds & sample.kinds() != 0;
        test(kind, Filtered::Kind)?;
        test(self.admits_task(task), Filtered::Task)?;
        let miss = self.allows(abi::IBS_REQUIRE_MISS, || sample.cache_miss() == Some(true));
        test(miss, Filtered::Miss)?;
        let slow = self.min_latency == 0 || sample.latency() >= Some(self.min_latency.into());
        test(slow, Filtered::Latency)
    }

    #[inline(always)]
    pub(super) fn second_stage(&self, sample: impl Facts) -> Result<(), Filtered> {
        let address = sample.data_address();
        let complete = self.allows(abi::IBS_REQUIRE_ADDRESSES, || {
            sample.ip().is_some() && address.is_some()
        });
        test(complete && self.data.admits(address), Filtered::Data)?;
        let miss = self.allows(abi::IBS_REQUIRE_L3_MISS, || sample.l3_miss() == Some(true));
        test(miss, Filtered::Miss)?;
        let wanted = |source| self.sources & source as u32 != 0;
        let source = self.sources == 0 || sample.source().is_some_and(wanted);
        test(source, Filtered::Source)
    }
}
