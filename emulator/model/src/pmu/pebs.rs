// SPDX-License-Identifier: GPL-2.0

//! PEBS records of format 3, and the DS area that receives them.

use super::event::Event;
use crate::host::Host;
use crate::knobs::{Knobs, Misbehaviour};
use crate::memory::{Service, Source, Translation};
use crate::retired::Op;

const BUFFER_INDEX: u64 = 0x28;
const BUFFER_MAXIMUM: u64 = 0x30;
const BUFFER_THRESHOLD: u64 = 0x38;
const FIRST_RELOAD: u64 = 0x40;

const WORD_BYTES: u64 = 8;
const RECORD_WORDS: usize = 25;

/// The instruction encodings of RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP and R8 to R15.
const REGISTER_ORDER: [usize; 16] = [0, 3, 1, 2, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

pub struct Record([u64; RECORD_WORDS]);

impl Record {
    /// The record for `op`, which has just retired and caused `event` on that counter.
    pub fn new(
        host: &dyn Host,
        knobs: &Knobs,
        op: &Op,
        next_pc: u64,
        counter: usize,
        event: Event,
    ) -> Self {
        let registers = host.registers();
        let address = |linear| knobs.reported(Misbehaviour::DataAddress, linear);
        let (address, source, latency) = match (event, op.memory) {
            (Event::SlowLoads(_), Some((access, service))) => (
                address(access.address.linear),
                load_source(service, op.insn.locked()),
                service.load_cycles().into(),
            ),
            (Event::MemoryInstructions(_) | Event::LoadsByLevel(_), Some((access, service))) => {
                let store_hit = access.kind.store() && !service.source.missed_l1();
                (address(access.address.linear), store_hit.into(), 0)
            }
            _ => (0, 0, 0),
        };
        let eventing_ip = knobs.reported(Misbehaviour::Rip, op.pc);
        let transaction = 0;

        let mut words = [0; RECORD_WORDS];
        words[..2].copy_from_slice(&[registers.flags, next_pc]);
        words[2..18].copy_from_slice(&REGISTER_ORDER.map(|index| registers.general[index]));
        words[18..].copy_from_slice(&[
            1 << counter,
            address,
            source,
            latency,
            eventing_ip,
            transaction,
            host.now_ns(),
        ]);
        Self(words)
    }
}

/// Skylake's encoding of where a load was served from.
fn load_source(service: Service, locked: bool) -> u64 {
    let level = match service.source {
        Source::L1 => 0x1,
        Source::L2 => 0x3,
        Source::L3 => 0x4,
        Source::Peer {
            remote: false,
            modified: false,
        } => 0x6,
        Source::Peer {
            remote: false,
            modified: true,
        } => 0x7,
        Source::Cxl => 0x8,
        Source::Dram { remote: false } => 0xa,
        Source::Dram { remote: true } => 0xb,
        Source::Peer {
            remote: true,
            modified: false,
        } => 0xc,
        Source::Peer {
            remote: true,
            modified: true,
        } => 0xd,
        Source::Device => 0xf,
    };
    level
        | (u64::from(service.translation == Translation::PageTables) << 4)
        | (u64::from(locked) << 5)
}

/// What came of storing a record.
pub struct Stored {
    /// The counter's next value.
    pub reload: u64,
    pub reached_threshold: bool,
}

/// Appends `record` to the buffer. Fails if the buffer is full, or it or the area is not mapped.
pub fn store(host: &dyn Host, ds_area: u64, counter: usize, record: &Record) -> Option<Stored> {
    let field = |offset: u64| host.read_word(ds_area.wrapping_add(offset));
    let start = field(BUFFER_INDEX)?;
    let end = start.checked_add(RECORD_WORDS as u64 * WORD_BYTES)?;
    if end > field(BUFFER_MAXIMUM)? {
        return None;
    }
    for (address, &word) in (start..end).step_by(WORD_BYTES as usize).zip(&record.0) {
        host.write_word(address, word)?;
    }
    host.write_word(ds_area.wrapping_add(BUFFER_INDEX), end)?;
    Some(Stored {
        reload: field(FIRST_RELOAD + counter as u64 * WORD_BYTES)?,
        reached_threshold: end >= field(BUFFER_THRESHOLD)?,
    })
}
