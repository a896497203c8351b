// SPDX-License-Identifier: MIT OR GPL-2.0

//! The stacks that have allocated and the binaries that they lie in, each once for all processes.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;
use ibs_trace::{Event, HeapBinary, HeapStack};

use crate::record::Record;

// As in `protocol.h`.
const MAX_FRAMES: u64 = 24;
const MAX_NAME: usize = 127;
const MAX_BUILD_ID: u64 = 32;

const MAX_STACKS: usize = 1 << 20;
const MAX_BINARIES: usize = 1 << 16;
/// A stack without samples matters only to the totals of a site that has some. So many are written by
/// their blocks, and as many by their bytes.
const UNSAMPLED_STACKS: usize = 1024;

/// A path, a build id, a size and a time.
type File = (PathBuf, Vec<u8>, u64, i64);

#[derive(PartialEq, Eq, Hash)]
struct Calls {
    frames: Box<[(u32, u64)]>,
    name: Box<str>,
}

struct Stack {
    calls: Rc<Calls>,
    blocks: u64,
    bytes: u64,
    /// Its `blocks` when it was last written, if it has been.
    written: Option<u64>,
}

/// A stack's id is its index. A binary's is its index plus 1.
#[derive(Default)]
pub struct Stacks {
    /// The blocks of all stacks.
    pub blocks: u64,
    stacks: Vec<Stack>,
    stack_ids: HashMap<Rc<Calls>, u32>,
    /// A binary is taken from here when it is written.
    binaries: Vec<Option<HeapBinary>>,
    binary_ids: HashMap<File, u32>,
}

impl Stacks {
    /// The id of the binary in `record`. `None` if that is malformed, or one too many.
    pub fn add_binary(&mut self, record: &Record) -> Option<u32> {
        let length = record.word(1).filter(|&length| length <= MAX_BUILD_ID)?;
        let build_id = record.bytes(2).take(length as usize).collect();
        let path = PathBuf::from(OsString::from_vec(record.text(2 + MAX_BUILD_ID / 8)));
        // The loader's name for a library is often a link, and a mapping's never is.
        let path = fs::canonicalize(&path).unwrap_or(path);
        let (size, modified_ns) = fs::metadata(&path).map_or((0, 0), |file| {
            let seconds = file.mtime().saturating_mul(1_000_000_000);
            (file.size(), seconds.saturating_add(file.mtime_nsec()))
        });
        let file = (path, build_id, size, modified_ns);
        if let Some(&id) = self.binary_ids.get(&file) {
            return Some(id);
        }
        let mut binary = HeapBinary::default();
        binary.id =
            (self.binaries.len() < MAX_BINARIES).then_some(self.binaries.len() as u32 + 1)?;
        let to = &mut binary.mapping;
        (to.path, to.build_id, to.file_size, to.modified_ns) = file.clone();
        to.executable = true;
        self.binary_ids.insert(file, binary.id);
        self.binaries.push(Some(binary));
        Some(self.binaries.len() as u32)
    }

    /// The same for a stack. `binaries` has the ids of the keys that its process has defined.
    pub fn add_stack(&mut self, record: &Record, binaries: &HashMap<u64, u32>) -> Option<u32> {
        let count = record.word(1).filter(|&count| count <= MAX_FRAMES)?;
        let frame = |index| {
            let binary = match record.word(2 + 2 * index)? {
                0 => 0,
                key => *binaries.get(&key)?,
            };
            Some((binary, record.word(3 + 2 * index)?))
        };
        let mut name = record.text(2 + 2 * count);
        name.truncate(MAX_NAME);
        let calls = Rc::new(Calls {
            frames: (0..count).map(frame).collect::<Option<_>>()?,
            name: String::from_utf8_lossy(&name).into(),
        });
        if let Some(&id) = self.stack_ids.get(&calls) {
            return Some(id);
        }
        let id = (self.stacks.len() < MAX_STACKS).then_some(self.stacks.len() as u32)?;
        self.stack_ids.insert(calls.clone(), id);
        self.stacks.push(Stack {
            calls,
            blocks: 0,
            bytes: 0,
            written: None,
        });
        Some(id)
    }

    #[inline]
    pub fn count(&mut self, id: u32, bytes: u64) {
        let stack = &mut self.stacks[id as usize];
        self.blocks += 1;
        stack.blocks += 1;
        stack.bytes = stack.bytes.saturating_add(bytes);
    }

    /// Writes a stack and its binaries, unless that has been done.
    pub fn introduce(&mut self, id: u32, write: &mut dyn FnMut(Event)) {
        if self.stacks[id as usize].written.is_none() {
            self.write(id, write);
        }
    }

    /// Writes the last totals of the stacks that have been introduced, and the busiest of the others.
    pub fn finish(&mut self, write: &mut dyn FnMut(Event)) {
        let (introduced, mut others): (Vec<u32>, _) = (0..self.stacks.len() as u32)
            .partition(|&id| self.stacks[id as usize].written.is_some());
        if introduced.is_empty() {
            return;
        }
        introduced.into_iter().for_each(|id| self.write(id, write));
        for weight in [|stack: &Stack| stack.blocks, |stack: &Stack| stack.bytes] {
            others.sort_by_key(|&id| Reverse(weight(&self.stacks[id as usize])));
            for &id in others.iter().take(UNSAMPLED_STACKS) {
                self.write(id, write);
            }
        }
    }

    fn write(&mut self, id: u32, write: &mut dyn FnMut(Event)) {
        let stack = &mut self.stacks[id as usize];
        if stack.written.replace(stack.blocks) == Some(stack.blocks) {
            return;
        }
        for &(binary, _) in stack.calls.frames.iter().filter(|frame| frame.0 != 0) {
            if let Some(binary) = self.binaries[binary as usize - 1].take() {
                write(binary.into());
            }
        }
        let mut event = HeapStack::default();
        (event.id, event.blocks, event.bytes) = (id, stack.blocks, stack.bytes);
        (event.frames, event.name) = (stack.calls.frames.to_vec(), stack.calls.name.to_string());
        write(event.into());
    }
}
