// SPDX-License-Identifier: MIT OR GPL-2.0

//! How the toolkit's CSV spells each kind of value.

use crate::line::Line;

/// Takes a line's cells. The same function writes the titles and the values through this trait,
/// so the two always match.
pub(super) trait Cells {
    fn cell(&mut self, title: &str, value: impl Value);

    /// A column that only some CPUs have.
    #[inline(always)]
    fn cell_if(&mut self, exists: bool, title: &str, value: impl Value) {
        if exists {
            self.cell(title, value);
        }
    }

    #[inline(always)]
    fn origin(&mut self, tsc: u64, [cpu, tid, pid, kern_mode]: [i32; 4]) {
        self.cell("TSC", tsc);
        self.cell("CPU_Number", cpu);
        self.cell("TID", tid);
        self.cell("PID", pid);
        self.cell("Kern_mode", kern_mode);
    }
}

pub(super) struct Titles(pub String);

impl Cells for Titles {
    fn cell(&mut self, title: &str, _: impl Value) {
        self.0.extend([title, ","]);
    }
}

impl Cells for Line<'_> {
    #[inline(always)]
    fn cell(&mut self, _: &str, value: impl Value) {
        value.put(self);
    }
}

pub(super) trait Value {
    /// Appends the value and its comma.
    fn put(self, out: &mut Line);
}

impl Value for bool {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.push(&[b'0' + u8::from(self), b',']);
    }
}

macro_rules! decimal_values {
    ($($type:ty: $how:ident),*) => {$(
        impl Value for $type {
            #[inline(always)]
            fn put(self, out: &mut Line) {
                out.$how(self.into());
                out.push(b",");
            }
        }
    )*};
}

decimal_values!(u8: decimal, u16: decimal, u32: decimal, u64: decimal, i32: signed);

impl Value for &str {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.push(self.as_bytes());
        out.push(b",");
    }
}

impl<T: Value> Value for Option<T> {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        match self {
            Some(value) => value.put(out),
            None => out.push(b"-,"),
        }
    }
}

pub(super) struct Address(pub u64);

impl Value for Address {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        out.hex(self.0);
        out.push(b",");
    }
}

/// The meaning of a code, or the code itself if it has none.
pub(super) enum Meaning {
    Known(&'static str),
    Reserved(u8),
}

impl Value for Meaning {
    #[inline(always)]
    fn put(self, out: &mut Line) {
        match self {
            Self::Known(word) => word.put(out),
            Self::Reserved(code) => {
                out.push(b"Reserved-");
                code.put(out);
            }
        }
    }
}
