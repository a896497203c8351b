// SPDX-License-Identifier: MIT OR GPL-2.0

//! Call frame information: the tables in `.eh_frame` and `.debug_frame` that say, for each
//! instruction, where its function has put the caller's registers.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, Encoding, EndianSlice, EvaluationResult,
    Expression, LittleEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Value,
};

use super::registers::{Abi, Registers};
use super::truncation::Truncation;
use crate::{Bytes, Image, Section};

/// Real expressions have about ten operations. The limit ends one that loops.
const MAX_OPERATIONS: u32 = 1000;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The two sections have the same content, in slightly different forms.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    EhFrame,
    DebugFrame,
}

/// Evaluates `$body` with `$parser` as gimli's type for the table's form.
macro_rules! with_parser {
    ($table:expr, $parser:ident => $body:expr) => {
        match $table.form {
            Form::EhFrame => with_parser!(EhFrame, $table, $parser => $body),
            Form::DebugFrame => with_parser!(DebugFrame, $table, $parser => $body),
        }
    };
    ($type:ident, $table:expr, $parser:ident => $body:expr) => {{
        let mut $parser = $type::new(&$table.section.data, LittleEndian);
        $parser.set_address_size($table.abi.word);
        $body
    }};
}

/// One of a binary's two sections.
pub(super) struct Table {
    form: Form,
    section: Section,
    abi: &'static Abi,
    /// Each function's addresses, in order, and the offset of its entry in the section.
    entries: Vec<(Range<u64>, usize)>,
}

impl Table {
    /// Those that `image` has, `.eh_frame` first.
    pub fn all(image: &Image) -> Vec<Self> {
        let forms = [
            (".eh_frame", Form::EhFrame),
            (".debug_frame", Form::DebugFrame),
        ];
        let table = |(name, form)| {
            let mut table = Self {
                form,
                section: image.section(name)?,
                abi: Abi::of(image.bitness() == 32),
                entries: Vec::new(),
            };
            table.entries = with_parser!(table, parser => table.index(&parser));
            Some(table)
        };
        forms.into_iter().filter_map(table).collect()
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.section.address)
    }

    /// A damaged section gives the entries before the damage.
    fn index<'a, S: UnwindSection<Slice<'a>>>(&self, parser: &S) -> Vec<(Range<u64>, usize)> {
        let (bases, mut found) = (self.bases(), Vec::new());
        let mut entries = parser.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(entry) = entry else {
                continue;
            };
            // The linker gives the functions that it has discarded the address 0.
            let entry = entry.parse(S::cie_from_offset).ok();
            let entry = entry.filter(|entry| entry.initial_address() != 0 && entry.len() != 0);
            found.extend(entry.map(|e| (e.initial_address()..e.end_address(), e.offset())));
        }
        found.sort_unstable_by_key(|(range, _)| range.start);
        found
    }

    fn entry(&self, address: u64) -> Option<&(Range<u64>, usize)> {
        let after = (self.entries).partition_point(|(range, _)| range.start <= address);
        let entry = self.entries[..after].last();
        entry.filter(|(range, _)| address < range.end)
    }

    /// The extent of the function at a link-time address.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        Some(self.entry(address)?.0.clone())
    }

    /// The rules for the instruction at a link-time address.
    pub fn row(&self, address: u64) -> Option<Row> {
        with_parser!(self, parser => self.parse_row(&parser, address))
    }

    fn parse_row<'a, S: UnwindSection<Slice<'a>>>(&self, parser: &S, address: u64) -> Option<Row> {
        let (bases, mut context) = (self.bases(), UnwindContext::new());
        let offset = self.entry(address)?.1.into();
        let entry = (parser.fde_from_offset(&bases, offset, S::cie_from_offset)).ok()?;
        let row = (entry.unwind_info_for_address(parser, &bases, &mut context, address)).ok()?;
        let is_signal = entry.is_signal_trampoline();
        let saved_pointer = row.register(self.abi.bp);
        let has_frame_pointer = match row.cfa() {
            CfaRule::RegisterAndOffset { register, .. } => *register == self.abi.bp,
            // A function that realigns its stack keeps the old stack pointer in its frame.
            CfaRule::Expression(_) => !is_signal && saved_pointer != RegisterRule::Undefined,
        };
        // Go keeps frame pointers, but its table, a `.debug_frame`, does not mention them.
        let omits_frame_pointer = !has_frame_pointer && self.form == Form::EhFrame;
        // A prologue that is about to set the frame pointer has pushed nothing else.
        let has_pushed_more = matches!(row.cfa(), &CfaRule::RegisterAndOffset { offset, .. }
            if offset > 2 * i64::from(self.abi.word));
        Some(Row {
            cfa: row.cfa().clone(),
            rules: row.registers().cloned().collect(),
            return_address: entry.cie().return_address_register(),
            section: self.section.data.clone(),
            encoding: entry.cie().encoding(),
            is_signal,
            has_frame_pointer,
            omits_frame_pointer,
            reuses_frame_pointer: omits_frame_pointer
                && has_pushed_more
                && saved_pointer != RegisterRule::Undefined,
        })
    }
}

/// How to find the caller's registers from one instruction.
pub(super) struct Row {
    cfa: CfaRule<usize>,
    rules: Vec<(Register, RegisterRule<usize>)>,
    return_address: Register,
    /// What the rules' expressions point into.
    section: Bytes,
    encoding: Encoding,
    /// A signal handler returns here, and the next frame is the one that the signal interrupted.
    pub is_signal: bool,
    /// The frame pointer is known to be this function's own.
    pub has_frame_pointer: bool,
    /// It is known not to be.
    pub omits_frame_pointer: bool,
    /// Nor is it a caller's: the function has saved the register, to use it for something else.
    pub reuses_frame_pointer: bool,
}

impl Row {
    /// Whether nothing called this function, as with `_start` and `clone`.
    pub fn is_outermost(&self) -> bool {
        let mut registers = self.rules.iter().map(|&(register, _)| register);
        registers.all(|register| register != self.return_address)
    }

    /// The canonical frame address: the stack pointer before the call of this function.
    pub fn cfa(&self, own: &Registers) -> Result<u64, Truncation> {
        match self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                let base = own.get(register).ok_or(Truncation::BeyondCopy)?;
                Ok(base.wrapping_add_signed(offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, own, None),
        }
    }

    /// The caller's registers. Their instruction pointer is the return address.
    pub fn caller<'a>(&self, own: &Registers<'a>) -> Result<Registers<'a>, Truncation> {
        let cfa = self.cfa(own)?;
        // Only a signal handler can be on another stack than the frame before it.
        if Some(cfa) < own.sp() && !self.is_signal {
            return Err(Truncation::Broken);
        }
        let mut caller = *own;
        caller.set(own.abi.ip, None);
        caller.set(own.abi.sp, Some(cfa));
        for (register, rule) in &self.rules {
            caller.set(*register, self.restore(*register, rule, cfa, own));
        }
        let return_address = caller.get(self.return_address);
        caller.set(own.abi.ip, return_address);
        return_address
            .and(Some(caller))
            .ok_or(Truncation::BeyondCopy)
    }

    fn restore(
        &self,
        register: Register,
        rule: &RegisterRule<usize>,
        cfa: u64,
        own: &Registers,
    ) -> Option<u64> {
        let evaluate = |expression| self.evaluate(expression, own, Some(cfa)).ok();
        let saved_at = match *rule {
            RegisterRule::Offset(offset) => cfa.wrapping_add_signed(offset),
            RegisterRule::Expression(expression) => evaluate(expression)?,
            RegisterRule::SameValue => return own.get(register),
            RegisterRule::Register(other) => return own.get(other),
            RegisterRule::ValOffset(offset) => return Some(cfa.wrapping_add_signed(offset)),
            RegisterRule::ValExpression(expression) => return evaluate(expression),
            _ => return None,
        };
        // Compilers leave a register's rule in place after the epilogue has popped it. The rule
        // then points below the frame or, if it is relative to a popped frame pointer, above it.
        let is_in_frame = Some(saved_at) >= own.sp() && saved_at < cfa;
        let is_popped = !is_in_frame && !self.is_signal && register != self.return_address;
        match is_popped {
            true => own.get(register),
            false => own.read(saved_at),
        }
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        own: &Registers,
        initial: Option<u64>,
    ) -> Result<u64, Truncation> {
        let invalid = Truncation::NoUnwindTable;
        let rest = self.section.get(expression.offset..);
        let bytes = rest.and_then(|rest| rest.get(..expression.length));
        let expression = Expression(Slice::new(bytes.ok_or(invalid)?, LittleEndian));
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(value) = initial {
            evaluation.set_initial_value(value);
        }
        let known = |value: Option<u64>| value.map(Value::Generic).ok_or(Truncation::BeyondCopy);
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| invalid)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(known(own.get(register))?)
                }
                EvaluationResult::RequiresMemory { address, size, .. } if size == own.abi.word => {
                    evaluation.resume_with_memory(known(own.read(address))?)
                }
                _ => return Err(invalid),
            };
        }
        let value = evaluation.value_result().ok_or(invalid)?;
        value.to_u64(u64::MAX).map_err(|_| invalid)
    }
}
