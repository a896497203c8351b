// SPDX-License-Identifier: MIT OR GPL-2.0

//! The filters that a user asks for.

use std::collections::BTreeSet;
use std::ops::Range;

use ibs_core::abi;
use ibs_core::cpu::Cpu;
use ibs_trace::{Engine, Sample, Stream};

use crate::settings;

/// Which samples to keep. A sample must pass every filter that is set, and passes a list if it
/// matches any entry. A sample that lacks what a filter asks about fails it. The default keeps all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    /// Processes, without their children.
    pub pids: BTreeSet<i32>,
    /// Threads.
    pub tids: BTreeSet<i32>,
    /// Names of threads.
    pub comms: Vec<String>,
    /// CPUs.
    pub cpus: BTreeSet<u32>,
    /// Times, as [`ibs_trace::Clock::elapsed_ns`]. The least and greatest values are open ends.
    pub times: Vec<Range<i64>>,
    /// Functions, inlined or not, named as for [`crate::is_called`].
    pub functions: Vec<String>,
    /// Binaries, by their paths or the ends of those.
    pub objects: Vec<String>,
    /// `IBS_REQUIRE_USER`, `_KERNEL`, `_NOT_IDLE`, `_MISS` and `_L3_MISS`.
    pub require: u32,
    /// `IBS_KIND_*`.
    pub kinds: u32,
    /// `IBS_SOURCE_*`.
    pub sources: u32,
    /// The least latency, in cycles.
    pub min_latency: u32,
    /// Addresses of instructions.
    pub code: Option<Range<u64>>,
    /// Addresses of data.
    pub data: Option<Range<u64>>,
}

impl Selection {
    /// Whether no filter is set.
    pub fn keeps_all(&self) -> bool {
        *self == Self::default()
    }

    /// As [`Selected::hides_accesses`](crate::Selected::hides_accesses).
    pub(super) fn hides_accesses(&self) -> bool {
        let others = Self {
            pids: BTreeSet::new(),
            times: Vec::new(),
            require: self.require & !(abi::IBS_REQUIRE_USER | abi::IBS_REQUIRE_NOT_IDLE),
            ..self.clone()
        };
        !others.keeps_all()
    }

    /// The filters that the recorder has too.
    pub(super) fn tests(&self) -> Vec<Test> {
        let bits = (0..u32::BITS).map(|bit| self.require & 1 << bit);
        let mut tests = Vec::from_iter(bits.filter(|&bit| bit != 0).map(Test::Require));
        tests.extend((self.kinds != 0).then_some(Test::Kinds(self.kinds)));
        tests.extend((self.sources != 0).then_some(Test::Sources(self.sources)));
        tests.extend((self.min_latency != 0).then_some(Test::Latency(self.min_latency)));
        tests.extend(self.code.clone().map(Test::Code));
        tests.extend(self.data.clone().map(Test::Data));
        tests
    }
}

/// One of the recorder's filters, for a decoded sample.
pub(super) enum Test {
    Require(u32),
    Kinds(u32),
    Sources(u32),
    Latency(u32),
    Code(Range<u64>),
    Data(Range<u64>),
}

impl Test {
    /// What the filter looks at: a number, or a set of bits.
    #[inline]
    pub fn value(&self, sample: &Sample, cpu: &Cpu) -> Option<u64> {
        let of_host = |address: Option<u64>| address.filter(|_| !sample.guest);
        let bit = |is_set: Option<bool>, bit: u32| u64::from(is_set == Some(true)) * u64::from(bit);
        let in_kernel = || of_host(sample.ip).map(|_| sample.kernel);
        match self {
            Self::Require(abi::IBS_REQUIRE_USER) => in_kernel().map(|is| (!is).into()),
            Self::Require(abi::IBS_REQUIRE_KERNEL) => in_kernel().map(u64::from),
            Self::Require(abi::IBS_REQUIRE_NOT_IDLE) => sample.pid.map(|pid| (pid != 0).into()),
            Self::Require(abi::IBS_REQUIRE_MISS) => sample.cache_miss.map(u64::from),
            Self::Require(abi::IBS_REQUIRE_L3_MISS) => l3_miss(sample, cpu).map(u64::from),
            Self::Require(_) => None,
            Self::Kinds(_) => Some(
                bit(sample.load, abi::IBS_KIND_LOAD)
                    | bit(sample.store, abi::IBS_KIND_STORE)
                    | bit(Some(sample.branch.is_some()), abi::IBS_KIND_BRANCH)
                    | bit(sample.locked, abi::IBS_KIND_LOCKED)
                    | bit(sample.streaming_store, abi::IBS_KIND_STREAMING_STORE),
            ),
            Self::Sources(_) => {
                Some(sample.source? as u64 | bit(sample.may_be_l3, abi::IBS_SOURCE_L3))
            }
            Self::Latency(_) => sample.latency,
            Self::Code(_) => of_host(sample.ip),
            Self::Data(_) => of_host(sample.data_address),
        }
    }

    #[inline]
    pub fn passes(&self, value: u64) -> bool {
        match self {
            Self::Require(_) => value != 0,
            Self::Kinds(bits) | Self::Sources(bits) => value & u64::from(*bits) != 0,
            Self::Latency(least) => value >= u64::from(*least),
            Self::Code(range) | Self::Data(range) => range.contains(&value),
        }
    }

    /// In the words that a report has for the recorder's filters.
    pub fn words(&self) -> String {
        let mut stream = Stream::default();
        match self {
            Self::Require(bit) => stream.require = *bit,
            Self::Kinds(bits) => stream.kinds = *bits,
            Self::Sources(bits) => stream.sources = *bits,
            Self::Latency(least) => stream.min_latency = *least,
            Self::Code(range) => (stream.code_start, stream.code_end) = (range.start, range.end),
            Self::Data(range) => (stream.data_start, stream.data_end) = (range.start, range.end),
        }
        settings::filters(&stream).concat()
    }
}

/// An op's sample has no such flag, so this infers it as the driver's filter does.
fn l3_miss(sample: &Sample, cpu: &Cpu) -> Option<bool> {
    match (sample.engine, sample.load) {
        (Engine::Op, Some(true)) if sample.may_be_l3 == Some(true) => None,
        (Engine::Op, Some(true)) => Some(sample.source?.is_beyond_l3()),
        (Engine::Op, _) => sample.l2_miss.filter(|_| !cpu.hides_l3_hits()),
        _ => sample.l3_miss,
    }
}
