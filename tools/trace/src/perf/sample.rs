// SPDX-License-Identifier: MIT OR GPL-2.0

//! `PERF_RECORD_SAMPLE`.

use super::abi::{branch, context, misc, read_format, register, sample_type::*};
use super::attr::Attr;
use super::cursor::{Cursor, Malformed, Words};
use super::ibs;
use crate::{Engine, PerfRecord, PerfStack, Record};
use ibs_core::abi::{self, ibs_fetch, ibs_op, pebs_record};
use ibs_core::decode::is_kernel_address;
use ibs_core::pebs_events::with_operation;

/// The registers that a sample has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers<'a> {
    mask: u64,
    values: Words<'a>,
    abi: u64,
}

impl<'a> Registers<'a> {
    fn parse(body: &mut Cursor<'a>, mask: u64) -> Result<Self, Malformed> {
        let abi = body.u64()?;
        let mask = if abi == 0 { 0 } else { mask };
        let values = body.words(mask.count_ones().into())?;
        if abi & register::ABI_SIMD != 0 {
            let vectors = body.u64()?.saturating_mul(body.u64()?);
            let predicates = body.u64()?.saturating_mul(body.u64()?);
            body.words(vectors.saturating_add(predicates))?;
        }
        Ok(Self {
            mask,
            values,
            abi: abi & !register::ABI_SIMD,
        })
    }

    /// The register with this `PERF_REG_X86_*`.
    pub fn get(&self, number: u32) -> Option<u64> {
        let bit = 1_u64.checked_shl(number).filter(|b| self.mask & b != 0)?;
        self.values
            .get((self.mask & (bit - 1)).count_ones() as usize)
    }

    /// FLAGS and the general registers in the order of `struct pebs_record`, if it has them all.
    #[inline]
    fn of_pebs(&self) -> Option<(u64, [u64; 16])> {
        // These are two runs of numbers, so two searches find all of them.
        let run = |first: u32, count: u32| {
            let bits = ((1 << count) - 1) << first;
            let index = (self.mask & ((1 << first) - 1)).count_ones();
            (self.mask & bits == bits).then_some(index as usize)
        };
        let [low, high] = [0, 8].map(|index| run(register::GENERAL[index], 8));
        let (low, high) = (
            self.values.array::<8>(low?)?,
            self.values.array::<8>(high?)?,
        );
        let mut general = [0; 16];
        general[..8].copy_from_slice(&low);
        general[8..].copy_from_slice(&high);
        Some((self.get(register::FLAGS)?, general))
    }

    /// Whether they are a 32-bit task's.
    pub fn is_32_bit(&self) -> bool {
        self.abi == register::ABI_32
    }
}

/// A sample, with the parts of varying length borrowed from its record.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PerfSample<'a> {
    /// The fields of fixed size. `tsc` is perf's time.
    pub fields: PerfRecord,
    /// `PERF_SAMPLE_RAW`.
    pub raw: &'a [u8],
    /// `PERF_SAMPLE_CALLCHAIN`, with its `PERF_CONTEXT_*` marks.
    pub callchain: Words<'a>,
    max_frames: u16,
    /// `PERF_SAMPLE_REGS_USER`.
    pub user_registers: Registers<'a>,
    /// The part of `PERF_SAMPLE_STACK_USER` that the kernel could fill.
    pub user_stack: &'a [u8],
    /// `PERF_SAMPLE_REGS_INTR`.
    registers: Registers<'a>,
    sample_type: u64,
    engine: Engine,
}

impl<'a> PerfSample<'a> {
    #[inline(always)]
    pub(super) fn parse(
        attr: &Attr,
        engine: Engine,
        misc: u16,
        mut body: Cursor<'a>,
    ) -> Result<Self, Malformed> {
        let mut sample = Self {
            fields: blank_fields(attr, engine, misc),
            raw: &[],
            callchain: Words::default(),
            max_frames: attr.sample_max_stack,
            user_registers: Registers::default(),
            user_stack: &[],
            registers: Registers::default(),
            sample_type: attr.sample_type,
            engine,
        };
        let fields = &mut sample.fields;
        body.u64_if(attr.has(IDENTIFIER))?;
        fields.ip = body.u64_if(attr.has(IP))?;
        if attr.has(TID) {
            (fields.pid, fields.tid) = (body.i32()?, body.i32()?);
        }
        fields.tsc = body.u64_if(attr.has(TIME))?;
        fields.addr = body.u64_if(attr.has(ADDR))?;
        body.u64_if(attr.has(ID))?;
        body.u64_if(attr.has(STREAM_ID))?;
        if attr.has(CPU) {
            fields.cpu = body.u64()? as i32;
        }
        if attr.has(PERIOD) {
            fields.period = body.u64()?;
        }
        if attr.has(READ) {
            skip_counts(&mut body, attr.read_format)?;
        }
        if attr.has(CALLCHAIN) {
            let count = body.u64()?;
            sample.callchain = body.words(count)?;
        }
        if attr.has(RAW) {
            let length = body.u32()?;
            sample.raw = body.bytes(length.into())?;
        }
        if attr.has(BRANCH_STACK) {
            skip_branches(&mut body, attr.branch_sample_type)?;
        }
        if attr.has(REGS_USER) {
            sample.user_registers = Registers::parse(&mut body, attr.sample_regs_user)?;
        }
        if attr.has(STACK_USER) {
            let length = body.u64()?;
            let mut room = Cursor(body.bytes(length)?);
            sample.user_stack = room.bytes(body.u64_if(length != 0)?)?;
        }
        fields.weight = body.u64_if(attr.has(WEIGHT | WEIGHT_STRUCT))?;
        fields.data_src = body.u64_if(attr.has(DATA_SRC))?;
        fields.transaction = body.u64_if(attr.has(TRANSACTION))?;
        if attr.has(REGS_INTR) {
            sample.registers = Registers::parse(&mut body, attr.sample_regs_intr)?;
        }
        fields.phys_addr = body.u64_if(attr.has(PHYS_ADDR))?;
        body.u64_if(attr.has(CGROUP))?;
        fields.data_page_size = body.u64_if(attr.has(DATA_PAGE_SIZE))?;
        let code_page_size = body.u64_if(attr.has(CODE_PAGE_SIZE))?;
        fields.code_page_size = code_page_size.try_into().unwrap_or(0);

        if engine == Engine::Pebs && attr.has(DATA_SRC) {
            fields.data_src = with_operation(fields.data_src, attr.config & 0xffff);
        }
        Ok(sample)
    }

    /// The record that the driver would have given. It is [`Record::Perf`] for an event that the
    /// driver does not have, and for IBS without `PERF_SAMPLE_RAW`.
    #[inline]
    pub fn record(&self) -> Record {
        let PerfRecord {
            tsc,
            tid,
            pid,
            cpu,
            kern_mode,
            ..
        } = self.fields;
        let with_task = match self.engine {
            Engine::Op => ibs::op(self.raw).map(|registers| {
                Record::Op(ibs_op {
                    tsc,
                    tid,
                    pid,
                    cpu,
                    kern_mode,
                    ..registers
                })
            }),
            Engine::Fetch => ibs::fetch(self.raw).map(|registers| {
                Record::Fetch(ibs_fetch {
                    tsc,
                    tid,
                    pid,
                    cpu,
                    kern_mode,
                    ..registers
                })
            }),
            Engine::Pebs => return Record::Pebs(self.pebs()),
            Engine::Perf => return Record::Perf(self.fields),
        };
        with_task.unwrap_or(Record::Perf(self.fields))
    }

    #[inline]
    fn pebs(&self) -> pebs_record {
        let mut record = self.fields.to_pebs();
        if self.sample_type & TRANSACTION != 0 {
            record.valid |= u64::from(abi::PEBS_VALID_TSX);
        }
        if let Some((flags, general)) = self.registers.of_pebs() {
            // perf keeps `PERF_EFLAGS_EXACT` in a reserved bit.
            (record.flags, record.registers) = (flags & !(1 << 3), general);
            record.valid |= u64::from(abi::PEBS_VALID_REGISTERS);
        }
        record
    }

    /// EAX of CPUID leaf 0x8000001B, if this is an IBS sample with its registers.
    pub fn capabilities(&self) -> Option<u32> {
        let is_ibs = matches!(self.engine, Engine::Op | Engine::Fetch);
        Cursor(self.raw).u32().ok().filter(|_| is_ibs)
    }

    /// The kernel's part of the call chain, innermost first.
    pub fn kernel_frames(&self) -> impl Iterator<Item = u64> + Clone + 'a {
        self.frames(context::KERNEL)
    }

    /// The user's part of the call chain, innermost first.
    pub fn user_frames(&self) -> impl Iterator<Item = u64> + Clone + 'a {
        self.frames(context::USER)
    }

    fn frames(&self, mark: u64) -> impl Iterator<Item = u64> + Clone + 'a {
        let from_mark = self.callchain.iter().skip_while(move |&word| word != mark);
        from_mark.skip(1).take_while(|&word| word < context::MAX)
    }

    /// Appends the bytes of its [`crate::Stack`] to `out`, or nothing if its event records no stacks.
    /// `scratch` only saves an allocation for each sample.
    #[inline]
    pub(crate) fn encode_stack(&self, scratch: &mut Vec<u64>, out: &mut Vec<u8>) {
        if self.sample_type & (CALLCHAIN | STACK_USER) == 0 {
            return;
        }
        scratch.clear();
        scratch.extend(self.callchain.iter());
        let frames = scratch.len();
        scratch.extend(self.user_registers.values.iter());
        let (callchain, registers) = scratch.split_at(frames);
        // Older kernels take an IBS sample for one of user mode even if its NMI came in the kernel.
        let in_kernel = self
            .user_registers
            .get(register::SP)
            .is_some_and(is_kernel_address);
        let stack = PerfStack {
            callchain,
            max_frames: self.max_frames.into(),
            abi: self.user_registers.abi,
            register_mask: if in_kernel {
                0
            } else {
                self.user_registers.mask
            },
            registers,
            copy: self.user_stack,
        };
        stack.encode(out);
    }

    /// For another architecture than x86, whose registers have other numbers.
    pub(crate) fn forget_user_registers(&mut self) {
        (self.user_registers, self.user_stack) = Default::default();
    }
}

/// What is known of a sample before its body is read.
#[inline]
fn blank_fields(attr: &Attr, engine: Engine, misc: u16) -> PerfRecord {
    let flag = |is_set, bit| if is_set { bit } else { 0 };
    PerfRecord {
        period: if attr.freq { 0 } else { attr.sample_period },
        tid: -1,
        pid: -1,
        cpu: -1,
        kern_mode: match misc::is_guest(misc) {
            true => abi::IBS_MODE_GUEST as i32,
            false => (misc & misc::CPUMODE == misc::KERNEL).into(),
        },
        flags: flag(misc & misc::EXACT_IP != 0, PerfRecord::EXACT_IP)
            | flag(attr.has(WEIGHT_STRUCT), PerfRecord::WEIGHT_STRUCT)
            | flag(
                engine == Engine::Op && attr.has(DATA_SRC),
                PerfRecord::IBS_OP,
            )
            | flag(engine == Engine::Pebs, PerfRecord::PEBS),
        ..PerfRecord::default()
    }
}

/// Passes over a `struct read_format`.
fn skip_counts(body: &mut Cursor, format: u64) -> Result<(), Malformed> {
    let count = |fields: u64| u64::from((format & fields).count_ones());
    let events = match format & read_format::GROUP {
        0 => 1,
        _ => body.u64()?,
    };
    body.words(count(read_format::TIMES))?;
    body.words(events.saturating_mul(1 + count(read_format::ID | read_format::LOST)))?;
    Ok(())
}

fn skip_branches(body: &mut Cursor, branch_type: u64) -> Result<(), Malformed> {
    let branches = body.u64()?;
    body.u64_if(branch_type & branch::HW_INDEX != 0)?;
    body.words(branches.saturating_mul(3 + u64::from(branch_type & branch::COUNTERS != 0)))?;
    Ok(())
}
