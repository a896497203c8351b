// SPDX-License-Identifier: MIT OR GPL-2.0

//! Raw PEBS records, as Intel's CPUs write them in formats 0 to 3.

mod source;

use crate::record::Bytes;
use crate::{Engine, Error, Header, PebsCpu, Stream, Warning};
use ibs_core::abi::{self, pebs_record};
use ibs_core::decode::is_kernel_address;

/// The size of a record, by format. Each format extends the one before it.
const RECORD_SIZES: [usize; 4] = [144, 176, 192, 200];

/// The kind of event that was sampled, which decides what a record's data fields mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PebsEvent {
    /// Load latency: address, source and latency.
    Loads,
    /// Stores: address, and whether they hit L1.
    Stores,
    /// Any other: the address, if the CPU wrote one.
    Other,
}

/// How to read a raw PEBS buffer, which says nothing about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PebsDump {
    format: u8,
    /// The CPU. Without it: Sandy Bridge, Haswell or Skylake, by format.
    pub cpu: Option<PebsCpu>,
    /// The event. Without it, records that have a latency are loads, as no other event has one.
    pub event: Option<PebsEvent>,
    /// The code ran in 32-bit mode, so the upper half of an instruction address means nothing.
    pub code_32_bit: bool,
}

/// The words of a format 3 record. In an earlier format, those that it lacks are zero.
struct Raw {
    flags: u64,
    next_ip: u64,
    registers: [u64; 16],
    address: u64,
    source: u64,
    latency: u64,
    eventing_ip: u64,
    tsx: u64,
    tsc: u64,
}

impl Raw {
    fn new(mut bytes: &[u8]) -> Self {
        let [flags, next_ip] = Bytes::take(&mut bytes);
        let registers = Bytes::take(&mut bytes);
        let [_counters, address, source, latency, eventing_ip, tsx, tsc] = Bytes::take(&mut bytes);
        Self {
            flags,
            next_ip,
            registers,
            address,
            source,
            latency,
            eventing_ip,
            tsx,
            tsc,
        }
    }

    /// The TSX word as `PERF_SAMPLE_TRANSACTION` has it: flags, and above them an abort code.
    fn transaction(&self) -> u64 {
        const RTM_ABORT: u64 = 1 << 1;
        let flags = self.tsx >> 32 & 0xff;
        // After XABORT, RAX has bit 0 set and the instruction's argument in bits 31:24.
        let rax = self.registers[0];
        let explicit = flags & RTM_ABORT != 0 && rax & 1 != 0;
        flags
            | if explicit {
                (rax >> 24 & 0xff) << 32
            } else {
                0
            }
    }
}

impl PebsDump {
    /// For the hardware's format 0 (Core 2), 1 (Nehalem), 2 (Haswell) or 3 (Skylake).
    pub fn new(format: u8) -> Result<Self, Error> {
        if usize::from(format) >= RECORD_SIZES.len() {
            let why = format!("PEBS format {format} cannot be read: the formats are 0 to 3");
            return Err(Error::Options(why));
        }
        Ok(Self {
            format,
            cpu: None,
            event: None,
            code_32_bit: false,
        })
    }

    /// The size of a record.
    pub fn record_size(&self) -> usize {
        RECORD_SIZES[usize::from(self.format)]
    }

    /// The whole records of `buffer`, as the driver would have given them.
    ///
    /// `tid`, `pid` and `cpu` are -1, and before format 3 `tsc` is 0.
    pub fn records(self, buffer: &[u8]) -> impl ExactSizeIterator<Item = pebs_record> + '_ {
        let records = buffer.chunks_exact(self.record_size());
        records.map(move |bytes| self.convert(bytes))
    }

    /// Refuses a CPU that does not go with the format or the event.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let why = match (self.cpu, self.event) {
            (Some(cpu), _) if !PebsCpu::of_format(self.format).contains(&cpu) => {
                format!("{} does not write PEBS format {}", cpu.name(), self.format)
            }
            (Some(PebsCpu::Nehalem), Some(PebsEvent::Stores)) => {
                "nehalem cannot sample stores".into()
            }
            _ => return Ok(()),
        };
        Err(Error::Options(why))
    }

    /// A trace header with the little that these options say about the dump.
    pub(crate) fn header(&self) -> Header {
        let mut header = Header::default();
        header.processor.vendor = "GenuineIntel".into();
        header.processor.name = self.cpu.map_or("", PebsCpu::name).into();
        header.streams.push(Stream {
            engine: Engine::Pebs,
            event_type: match self.event {
                Some(PebsEvent::Loads) => abi::PEBS_EVENT_LOADS,
                Some(PebsEvent::Stores) => abi::PEBS_EVENT_STORES,
                _ => abi::PEBS_EVENT_RAW,
            },
            ..Stream::default()
        });
        header
    }

    pub(crate) fn convert(&self, bytes: &[u8]) -> pebs_record {
        let raw = Raw::new(bytes);
        let ip = if self.format >= 2 {
            raw.eventing_ip
        } else {
            raw.next_ip
        };
        let ip = if self.code_32_bit {
            ip & 0xffff_ffff
        } else {
            ip
        };
        let assumed = PebsCpu::of_format(self.format).first().copied();
        let source = self.cpu.or(assumed).and_then(|cpu| self.source(cpu, &raw));
        let has_latency = self.format >= 1 && self.event_of(&raw) == PebsEvent::Loads;
        let valid = [
            (abi::PEBS_VALID_IP | abi::PEBS_VALID_REGISTERS, true),
            (
                abi::PEBS_VALID_EXACT_IP | abi::PEBS_VALID_TSX,
                self.format >= 2,
            ),
            (abi::PEBS_VALID_DATA_ADDRESS, raw.address != 0),
            (abi::PEBS_VALID_DATA_SOURCE, source.is_some()),
            (abi::PEBS_VALID_LATENCY, has_latency),
        ];
        pebs_record {
            flags: raw.flags,
            ip,
            registers: raw.registers,
            valid: valid
                .iter()
                .map(|&(bits, set)| u64::from(bits) * u64::from(set))
                .sum(),
            data_address: raw.address,
            data_source: source.unwrap_or(0),
            latency: if has_latency { raw.latency } else { 0 },
            tsx: raw.transaction(),
            tsc: raw.tsc,
            tid: -1,
            pid: -1,
            cpu: -1,
            kern_mode: is_kernel_address(ip).into(),
        }
    }

    /// A warning, if this record could be read better with `cpu` or `event` set.
    pub(crate) fn ambiguity(&self, bytes: &[u8]) -> Option<Warning> {
        let raw = Raw::new(bytes);
        if self.event.is_none() && raw.latency == 0 && raw.source != 0 {
            return Some(Warning::UnknownPebsEvent);
        }
        match *PebsCpu::of_format(self.format) {
            [assumed, other] if self.cpu.is_none() && self.event_of(&raw) == PebsEvent::Loads => {
                let matters = self.source(assumed, &raw) != self.source(other, &raw);
                matters.then_some(Warning::AssumedPebsCpu(assumed))
            }
            _ => None,
        }
    }

    fn event_of(&self, raw: &Raw) -> PebsEvent {
        self.event.unwrap_or(match raw.latency {
            0 => PebsEvent::Other,
            _ => PebsEvent::Loads,
        })
    }

    fn source(&self, cpu: PebsCpu, raw: &Raw) -> Option<u64> {
        match self.event_of(raw) {
            _ if self.format == 0 => None,
            PebsEvent::Loads => Some(source::of_load(cpu, raw.source)),
            PebsEvent::Stores => Some(source::of_store(cpu, raw.source)),
            PebsEvent::Other => None,
        }
    }
}

/// Whether a record starts with a possible RFLAGS: bit 1 set, and the reserved bits clear.
pub(crate) fn is_plausible(mut record: &[u8]) -> bool {
    u64::take(&mut record) & !0x3f_7fd5 == 2
}
