// SPDX-License-Identifier: MIT OR GPL-2.0

//! Decides in the NMI whether the reader has the mappings of a stack's user frames.
//!
//! The NMI does not look at the frames, and knows none if the stack is only copied. It asks whether
//! the reader has all the code of this version of the address space. If not, the thread looks at its
//! own stack on the way back to user mode. That stack does not change while the thread is in the
//! kernel, so the first sample stands for all that follow until the thread has done so.

use super::reported::Version;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};

/// A sample whose stack may need mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSample {
    /// When it was taken.
    pub tsc: u64,
    /// That of the address space then.
    pub version: Version,
    /// Its first user frame.
    pub ip: u64,
}

/// What the reader has been told about the code that one thread's stack can return to.
pub struct Callers {
    /// The version at which the reader has every executable mapping.
    complete_at: AtomicU64,
    /// Only the NMI sets this. It writes `sample` only while this is clear, or during an exec.
    is_pending: AtomicBool,
    sample: [AtomicU64; 3],
}

impl Default for Callers {
    fn default() -> Self {
        Self {
            complete_at: AtomicU64::new(Version::NONE),
            is_pending: AtomicBool::new(false),
            sample: Default::default(),
        }
    }
}

impl Callers {
    /// Whether the reader has every executable mapping of `version`.
    #[inline]
    pub fn are_known(&self, version: Version) -> bool {
        self.complete_at.load(Relaxed) == version.0
    }

    /// Takes any other sample. Says whether that makes new work for the thread.
    pub fn note(&self, sample: StackSample) -> bool {
        let is_same_program = |first: StackSample| first.version.execs() == sample.version.execs();
        if self.pending().is_some_and(is_same_program) {
            return false;
        }
        for (word, value) in self
            .sample
            .iter()
            .zip([sample.tsc, sample.version.0, sample.ip])
        {
            word.store(value, Relaxed);
        }
        // This pairs with the acquire in `pending`.
        self.is_pending.store(true, Release);
        true
    }

    /// The first sample since the last [`Self::finish`].
    pub fn pending(&self) -> Option<StackSample> {
        self.is_pending.load(Acquire).then(|| {
            let [tsc, version, ip] = self.sample.each_ref().map(|word| word.load(Relaxed));
            let version = Version(version);
            StackSample { tsc, version, ip }
        })
    }

    /// Ends the work for the pending sample, which may have given the reader all the code of a version.
    ///
    /// Samples of that work itself have not asked for more, so it cannot keep the thread in the kernel.
    pub fn finish(&self, complete_at: Option<Version>) {
        (self.complete_at).store(complete_at.map_or(Version::NONE, |at| at.0), Relaxed);
        self.is_pending.store(false, Release);
    }
}
