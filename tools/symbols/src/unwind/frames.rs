// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is known of each address that a stack has held. It is looked up once.

use std::ops::{Index, Range};
use std::rc::Rc;

use foldhash::HashMap;
use ibs_core::decode::is_kernel_address;
use ibs_trace::Sample;

use super::binaries::Code;
use super::calls::{Calls, Target};
use super::cfi::Row;
use crate::history::RegionId;
use crate::location::{Location, UNKNOWN};
use crate::region::FileId;
use crate::symbolizer::{Site, Symbolizer};

/// Identifies an instruction in a stack, with the same value in every process that maps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(u32);

impl FrameId {
    /// Stands for frames that may be missing from the middle of a stack.
    pub const UNKNOWN: Self = Self(0);
}

/// An instruction: the one that was running in a frame, or the call that the frame waits in.
#[derive(Default)]
pub(super) struct Instruction {
    pub location: Location,
    /// Its binary, and its link-time address there.
    pub code: Option<(Rc<Code>, u64)>,
    pub row: Option<Row>,
    /// The extent of its function, if that has call frame information.
    pub function: Range<u64>,
}

impl Instruction {
    pub fn is_signal(&self) -> bool {
        self.row.as_ref().is_some_and(|row| row.is_signal)
    }

    /// Whether nothing called its function. The dynamic linker's entry point, unlike the rest of
    /// that binary, has no call frame information to say so.
    pub fn is_outermost(&self) -> bool {
        match &self.row {
            Some(row) => row.is_outermost(),
            None => self.code.is_some() && self.location.object.contains("/ld-linux"),
        }
    }

    pub fn omits_frame_pointer(&self) -> bool {
        self.row.as_ref().is_some_and(|row| row.omits_frame_pointer)
    }

    /// All of an object's code that has neither a symbol nor an extent counts as one function.
    pub fn is_in_function_of(&self, other: &Self) -> bool {
        let (own, others) = (&self.location, &other.location);
        let has_same_entry = match self.function.is_empty() && other.function.is_empty() {
            true => own.entry == others.entry && own.function() == others.function(),
            false => self.function == other.function,
        };
        has_same_entry && own.object == others.object
    }

    /// Its binary, its address there, and the calls of its function.
    pub fn decoded(&self) -> Option<(&Code, u64, Rc<Calls>)> {
        let (code, address) = self.code.as_ref()?;
        Some((code, *address, code.calls(*address)?))
    }

    /// The target of the call whose last byte this is.
    pub fn call(&self) -> Option<Target> {
        let (_, address, calls) = self.decoded()?;
        calls.returning_to(address.wrapping_add(1))
    }

    /// The extent of its function, or nothing if `caller` is in another binary.
    pub fn function_for(&self, caller: &Self) -> Range<u64> {
        match self.location.object == caller.location.object {
            true => self.function.clone(),
            false => 0..0,
        }
    }
}

/// A frame of the stack that is being unwound.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub id: FrameId,
    /// The virtual address of its instruction.
    pub address: u64,
}

impl Frame {
    pub const UNKNOWN: Self = Self {
        id: FrameId::UNKNOWN,
        address: 0,
    };
}

/// Where a binary was found. The vDSO has no file.
#[derive(PartialEq, Eq, Hash)]
enum Origin {
    File(FileId),
    Memory(RegionId),
}

pub(super) struct Instructions {
    all: Vec<Instruction>,
    ids: HashMap<Site, FrameId>,
    binaries: HashMap<Origin, Rc<Code>>,
}

impl Default for Instructions {
    fn default() -> Self {
        let mut unknown = Instruction::default();
        unknown.location.object = UNKNOWN.into();
        Self {
            all: vec![unknown],
            ids: HashMap::default(),
            binaries: HashMap::default(),
        }
    }
}

impl Index<FrameId> for Instructions {
    type Output = Instruction;

    fn index(&self, id: FrameId) -> &Instruction {
        &self.all[id.0 as usize]
    }
}

/// Turns addresses into frames, for the task of one sample at its time.
pub(super) struct Task<'a, 'b> {
    pub known: &'a mut Instructions,
    pub symbols: &'a mut Symbolizer<'b>,
    /// A copy of the sample, whose address changes with each lookup.
    pub sample: Sample,
}

impl Task<'_, '_> {
    pub fn instruction(&self, frame: Frame) -> &Instruction {
        &self.known[frame.id]
    }

    /// The frame of the instruction at `ip`.
    pub fn running(&mut self, ip: Option<u64>) -> Frame {
        self.sample.ip = ip;
        let site = self.symbols.site(&self.sample);
        let known = self.known.ids.get(&site).copied();
        Frame {
            id: known.unwrap_or_else(|| self.add(site)),
            address: ip.unwrap_or(0),
        }
    }

    /// The frame of the call that returns to `address`. A call that does not return can end its
    /// function, so the address after it would name the next one.
    pub fn returning_to(&mut self, address: u64) -> Frame {
        let call = self.running(Some(address.wrapping_sub(1)));
        // Nothing called a signal handler. It returns to the first instruction of the trampoline.
        match self.instruction(call).is_signal() {
            true => self.running(Some(address)),
            false => call,
        }
    }

    /// Whether the task had user code at `address`. Ask this of a word from the stack before making
    /// it a frame, or every value that a broken stack holds would take up memory.
    pub fn has_code(&self, address: u64) -> bool {
        let spaces = self.symbols.spaces();
        let region = spaces.place(&self.sample, address).region;
        !is_kernel_address(address) && region.is_some_and(|id| spaces.region(id).executable)
    }

    /// The frame of the first instruction that the call of `caller` led to, if the call is direct.
    pub fn callee(&mut self, caller: Frame) -> Option<Frame> {
        let instruction = self.instruction(caller);
        let (Target::Direct(target), (_, own)) = (instruction.call()?, instruction.code.as_ref()?)
        else {
            return None;
        };
        let address = caller.address.wrapping_add(target.wrapping_sub(*own));
        Some(self.running(Some(address)))
    }

    fn add(&mut self, site: Site) -> FrameId {
        let code = self.code(site);
        let in_binary = code.as_ref();
        let id = FrameId(self.known.all.len() as u32);
        self.known.all.push(Instruction {
            location: self.symbols.locate(site),
            row: in_binary.and_then(|(code, address)| code.row(*address)),
            function: (in_binary.and_then(|(code, address)| code.function(*address)))
                .unwrap_or_default(),
            code,
        });
        self.known.ids.insert(site, id);
        id
    }

    fn code(&mut self, site: Site) -> Option<(Rc<Code>, u64)> {
        let (image, address) = self.symbols.image(site)?;
        let spaces = self.symbols.spaces();
        let region = spaces.place(&self.sample, self.sample.ip?).region?;
        let origin = (spaces.region(region).file).map_or(Origin::Memory(region), Origin::File);
        let code = self.known.binaries.entry(origin);
        let code = code.or_insert_with(|| Rc::new(Code::new(image)));
        Some((code.clone(), address))
    }
}
