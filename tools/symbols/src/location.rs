// SPDX-License-Identifier: MIT OR GPL-2.0

//! A place in the code, by name.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::table::Symbol;

/// The object name of the kernel itself. A module's is like `[ext4]`.
pub const KERNEL: &str = "[kernel]";

/// The object name of a KVM guest's code, of which the trace knows no more.
pub const GUEST: &str = "[guest]";

/// The object name of the code that a JIT compiler has named.
pub const JIT: &str = "[jit]";

/// The object name of an address for which the trace has no mapping.
pub const UNKNOWN: &str = "[unknown]";

/// An address. It is serialised as hexadecimal text, as many readers of JSON keep only 53 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// A place in the code.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The binary's path, or a name such as `[kernel]`, `[vdso]` or `[unknown]`.
    pub object: String,
    /// The innermost inlined function first, and last the function that all were inlined into.
    /// Empty if the address has no symbol.
    pub frames: Vec<Frame>,
    /// Set only if there is no source line. It is the link-time address if the binary could be
    /// read, the file offset if it could not, and the virtual address if no file is mapped.
    pub address: Option<Address>,
    /// It stands for the branch that was fused with the compare here, since the code could not be
    /// read to find that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub branch_after: bool,
    /// The function's first address, which tells apart two functions of one name or of none;
    /// else 0.
    #[serde(skip)]
    pub entry: u64,
}

/// A function, and the line that was running in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Frame {
    /// Its demangled name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line.
    pub line: Option<u32>,
}

impl Location {
    /// A location that has only an address.
    pub(crate) fn bare(object: &str, address: u64) -> Self {
        Self {
            object: object.into(),
            address: Some(Address(address)),
            ..Self::default()
        }
    }

    /// Adds the names from the symbol table and from DWARF.
    pub(crate) fn named(mut self, symbol: Option<&Symbol>, mut frames: Vec<Frame>) -> Self {
        if let Some(symbol) = symbol {
            // DWARF often has only the last part of a function's name.
            let outermost = frames.pop().unwrap_or_default();
            frames.push(Frame {
                function: Some(symbol.demangled()),
                ..outermost
            });
            self.entry = symbol.start;
        }
        if frames
            .first()
            .is_some_and(|frame| frame.file.is_some() && frame.line.is_some())
        {
            self.address = None;
        }
        Self { frames, ..self }
    }

    /// The function that was not inlined.
    pub fn function(&self) -> Option<&str> {
        self.frames.last()?.function.as_deref()
    }

    /// The name of the function. Without one it is like `xz+0x4a10` if the start of the function
    /// is known, and else like `[xz]`.
    pub fn label(&self) -> String {
        let file = self.object.rsplit('/').next().unwrap_or_default();
        match (self.function(), self.entry) {
            (Some(name), _) => name.into(),
            (None, 0) if file.starts_with('[') => file.into(),
            (None, 0) => format!("[{file}]"),
            (None, entry) => format!("{file}+{entry:#x}"),
        }
    }
}
