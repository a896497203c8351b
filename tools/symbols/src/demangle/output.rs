// SPDX-License-Identifier: MIT OR GPL-2.0

//! A demangled name, of limited length.

use crate::text::{CUT, MAX_NAME_BYTES};
use std::fmt;

/// A mangled name can refer to its own parts, and so double in length with every ten bytes.
#[derive(Default)]
pub(super) struct Output {
    pub text: String,
    is_full: bool,
}

impl Output {
    /// The text, if it `is_complete` or was cut at the limit.
    pub fn finish(self, is_complete: bool) -> Option<String> {
        match self.is_full {
            true => Some(self.text + CUT),
            false => is_complete.then_some(self.text),
        }
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let room = more.len().min(MAX_NAME_BYTES - self.text.len());
        let fitting = (0..=room).rev().find_map(|length| more.get(..length));
        self.text += fitting.unwrap_or_default();
        self.is_full |= room < more.len();
        (!self.is_full).then_some(()).ok_or(fmt::Error)
    }
}
