// SPDX-License-Identifier: MIT OR GPL-2.0

//! The names of code that comes and goes: a JIT compiler's, BPF programs and kernel modules.

use foldhash::HashMap;
use ibs_trace::{CodeSymbol, CodeSymbols};

use crate::demangle::demangle;
use crate::kernel::object_name;
use crate::kernel_lines::Function;
use crate::location::{Frame, Location, JIT};
use crate::table::Symbol;
use crate::timeline::Timeline;

/// Identifies a function: its timeline, and its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionId(pub u32, pub u32);

/// An address space, by its process and generation. The kernel's has no process.
pub(crate) type Owner = (Option<i32>, u32);

#[derive(Default)]
pub(crate) struct Generated {
    /// Two for each address space: that of its jitdump file, and then that of its perf map.
    timelines: Vec<Timeline>,
    first_timeline: HashMap<Owner, u32>,
    /// The first address that each name had. A function that is compiled again stays one function.
    entries: HashMap<Box<str>, u64>,
}

impl Generated {
    pub fn new(events: impl Iterator<Item = (Owner, CodeSymbols)>) -> Self {
        let (mut this, mut lists) = (Self::default(), Vec::new());
        for (owner, mut event) in events {
            let first = *this.first_timeline.entry(owner).or_insert_with(|| {
                lists.extend([Vec::new(), Vec::new()]);
                lists.len() as u32 - 2
            });
            for symbol in event.symbols.iter().filter(|_| owner.0.is_some()) {
                (this.entries.entry(symbol.name.as_str().into())).or_insert(symbol.start);
            }
            lists[first as usize + usize::from(!event.jitdump)].append(&mut event.symbols);
        }
        this.timelines = lists.into_iter().map(Timeline::new).collect();
        this
    }

    pub fn has_any(&self, owner: Owner) -> bool {
        self.first_timeline.contains_key(&owner)
    }

    #[inline]
    pub fn find(&self, owner: Owner, address: u64, time: u64) -> Option<FunctionId> {
        let first = *self.first_timeline.get(&owner)?;
        let [dumped, mapped] = [first, first + 1].map(|index| {
            let found = self.timelines[index as usize].find(address, time, owner.0.is_some());
            found.map(|symbol| FunctionId(index, symbol))
        });
        // A jitdump file has lines and exact times, but its end may still have been in a buffer.
        let is_outdated = |(old, new): (FunctionId, FunctionId)| {
            let (old, new) = (self.symbol(old), self.symbol(new));
            old.name != new.name && old.tsc < new.earliest_tsc && new.tsc <= time
        };
        match dumped.zip(mapped).is_some_and(is_outdated) {
            true => mapped,
            false => dumped.or(mapped),
        }
    }

    fn symbol(&self, FunctionId(timeline, index): FunctionId) -> &CodeSymbol {
        &self.timelines[timeline as usize].symbols()[index as usize]
    }

    /// The instruction at `address` in the function `id`. `kernel_frames` gives a module's lines.
    pub fn locate(
        &self,
        id: FunctionId,
        address: u64,
        kernel_frames: impl FnOnce(&Function) -> Vec<Frame>,
    ) -> Location {
        let found = self.symbol(id);
        let mut frames = Vec::from_iter(found.line(address).map(|(file, line)| Frame {
            function: None,
            file: Some(file.into()),
            line: Some(line),
        }));
        let symbol = Symbol {
            start: found.start,
            end: found.end,
            name: found.name.as_str().into(),
        };
        if ibs_core::decode::is_kernel_address(address) {
            let object = object_name(&found.module);
            let function = Function {
                object: &object,
                build_id: &found.build_id,
                name: &found.name,
                start: found.start,
            };
            frames.extend(kernel_frames(&function));
            return Location::bare(&object, address).named(Some(&symbol), frames);
        }
        let mut location = Location::bare(JIT, address).named(Some(&symbol), frames);
        location.entry = self
            .entries
            .get(&*found.name)
            .copied()
            .unwrap_or(found.start);
        // In a symbol table, what follows `@` is a version. Here it is a part of the name.
        location.frames[0].function = Some(demangle(&found.name));
        location
    }
}
