// SPDX-License-Identifier: MIT OR GPL-2.0

//! The pieces that perf's records and sections are made of.

use crate::Clock;

/// Appends little-endian fields. Whatever is padded must have started at a whole word.
pub(super) trait Put {
    fn words(&mut self, words: &[u64]);
    fn halves(&mut self, halves: &[u32]);
    /// Zeros, up to a whole word.
    fn pad(&mut self);
    /// At most `limit` bytes of `text`, a NUL, and zeros up to a whole word.
    fn c_string(&mut self, text: &[u8], limit: usize);
    /// A `struct perf_header_string`.
    fn string(&mut self, text: &str);
    /// A `struct perf_event_header`, and what `body` appends, which must be under 64 KiB.
    fn record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Self));
}

impl Put for Vec<u8> {
    #[inline]
    fn words(&mut self, words: &[u64]) {
        words
            .iter()
            .for_each(|word| self.extend(word.to_le_bytes()));
    }

    #[inline]
    fn halves(&mut self, halves: &[u32]) {
        halves
            .iter()
            .for_each(|half| self.extend(half.to_le_bytes()));
    }

    #[inline]
    fn pad(&mut self) {
        self.resize(self.len().next_multiple_of(8), 0);
    }

    fn c_string(&mut self, text: &[u8], limit: usize) {
        self.extend(text.iter().take(limit).chain(&[0]));
        self.pad();
    }

    fn string(&mut self, text: &str) {
        let mut padded = Vec::new();
        padded.c_string(text.as_bytes(), 4095);
        self.halves(&[padded.len() as u32]);
        self.extend(padded);
    }

    #[inline]
    fn record(&mut self, kind: u32, misc: u16, body: impl FnOnce(&mut Self)) {
        let start = self.len();
        self.halves(&[kind, misc.into()]);
        body(self);
        let size = u16::try_from(self.len() - start).expect("each part has a limit");
        self[start + 6..start + 8].copy_from_slice(&size.to_le_bytes());
    }
}

/// perf's time for `tsc`: nanoseconds or, if the rate of the clock is unknown, its ticks.
#[inline]
pub(super) fn time(clock: &Clock, tsc: u64) -> u64 {
    let nanoseconds = (u128::from(tsc) * 1_000_000).checked_div(clock.tsc_khz.into());
    nanoseconds.map_or(tsc, |time| time as u64)
}
