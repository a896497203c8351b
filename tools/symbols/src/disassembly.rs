// SPDX-License-Identifier: MIT OR GPL-2.0

//! Instructions as text, with the names of the addresses that they refer to.

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{
    Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, IntelFormatter,
    MemorySizeOptions, OpKind, Register,
};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use serde::Serialize;

use crate::demangle::demangle;
use crate::elf::Elf;
use crate::location::Address;
use crate::symbolizer::instructions::Text;
use crate::symbolizer::{Site, Symbolizer};

/// The column in which the operands start, as in objdump's output.
const OPERANDS_AT: u32 = 7;

/// How instructions are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Syntax {
    /// `mov 0x8(%rdi),%rax`
    #[default]
    Att,
    /// `mov rax,[rdi+0x8]`
    Intel,
}

/// The function or variable that an instruction refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Target {
    /// The address in the instruction. A jump or call through the GOT has that of its slot.
    pub address: Address,
    /// Its demangled name.
    pub name: String,
    /// The offset in it.
    pub offset: u64,
}

/// The machine code of one function. Addresses are those of [`Symbolizer::address`].
pub struct FunctionCode {
    site: Site,
    text: Text,
}

impl FunctionCode {
    /// The function that has `site`, or in words why its code cannot be had.
    pub fn new(symbols: &mut Symbolizer, site: Site) -> Result<Self, String> {
        let text = symbols.text(site)?;
        match text.elf.has_code {
            true => Ok(Self { site, text }),
            false => Err("only its debug file was found, which has no code".into()),
        }
    }

    /// Its addresses, if a symbol or an unwind table gives them.
    pub fn bounds(&self) -> Option<Range<u64>> {
        self.text.function.clone()
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        let Text { elf, to_link, .. } = &self.text;
        let bytes = elf.bytes_at(address.wrapping_add(*to_link))?;
        let mut decoder = Decoder::with_ip(elf.bitness, &bytes, address, DecoderOptions::NONE);
        Some(decoder.decode()).filter(|instruction| !instruction.is_invalid())
    }

    /// The address that follows the instruction at `address`, or its first byte if it is none.
    pub fn after(&self, address: u64) -> u64 {
        address.saturating_add(self.decode(address).map_or(1, |found| found.len() as u64))
    }

    /// The address of the branch that can fuse with the compare at `address`.
    pub fn branch_after(&self, address: u64) -> Option<u64> {
        let next = self.decode(self.decode(address)?.next_ip())?;
        is_direct_branch(&next).then(|| next.ip())
    }
}

fn is_direct_branch(instruction: &Instruction) -> bool {
    use OpKind::{NearBranch32, NearBranch64};
    matches!(instruction.op0_kind(), NearBranch32 | NearBranch64)
}

/// What the loader puts in a slot of the global offset table.
enum Slot {
    Symbol(String),
    Address(u64),
}

/// Writes instructions as objdump does. Always give it the code of the same symbolizer.
pub struct Disassembler {
    formatter: Box<dyn Formatter>,
    /// The slots of each binary, by the place of its bytes in memory.
    slots: HashMap<*const u8, HashMap<u64, Slot>>,
}

impl Disassembler {
    /// One that writes `syntax`.
    pub fn new(syntax: Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        let options = formatter.options_mut();
        options.set_first_operand_char_index(OPERANDS_AT);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        options.set_memory_size_options(MemorySizeOptions::Default);
        Self {
            formatter,
            slots: HashMap::default(),
        }
    }

    /// The instruction at `address`, or `(bad)`, and what it refers to if that has a name.
    pub fn instruction(
        &mut self,
        symbols: &mut Symbolizer,
        code: &FunctionCode,
        address: u64,
    ) -> (String, Option<Target>) {
        let Some(instruction) = code.decode(address) else {
            return ("(bad)".into(), None);
        };
        let mut text = String::new();
        self.formatter.format(&instruction, &mut text);
        (text, self.target(symbols, code, &instruction))
    }

    fn target(
        &mut self,
        symbols: &mut Symbolizer,
        code: &FunctionCode,
        instruction: &Instruction,
    ) -> Option<Target> {
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_absolute = has_memory
            && instruction.memory_base() == Register::None
            && instruction.segment_prefix() == Register::None
            && code.text.elf.parse()?.kind() == object::ObjectKind::Executable
            && code.text.to_link == 0;
        // With a segment, the address is only an offset in the data of a thread or a CPU.
        let is_relative = instruction.is_ip_rel_memory_operand()
            && instruction.segment_prefix() == Register::None;
        let address = match is_direct_branch(instruction) {
            true => instruction.near_branch_target(),
            false => (is_absolute || is_relative).then(|| instruction.memory_displacement64())?,
        };
        let in_slot = |symbols: &mut Symbolizer| {
            let elf = &code.text.elf;
            let slots = self.slots.entry(elf.bytes.as_ptr());
            let name = match slots.or_insert_with(|| got_slots(elf)).get(&address)? {
                Slot::Symbol(name) => demangle(name),
                Slot::Address(at) => {
                    symbols
                        .symbol_beside(code.site, *at)
                        .filter(|s| s.1 == 0)?
                        .0
                }
            };
            Some((name + "@got", 0))
        };
        let named = symbols.symbol_beside(code.site, address);
        let (name, offset) = named.or_else(|| { in_slot }(symbols))?;
        Some(Target {
            address: Address(address),
            name,
            offset,
        })
    }
}

/// Rust, and C with `-fno-plt`, call other functions through these slots.
fn got_slots(elf: &Elf) -> HashMap<u64, Slot> {
    let read = || {
        let file = elf.parse()?;
        let tables = [".got", ".got.plt"].map(|name| file.section_by_name(name));
        let is_slot = |at: u64| {
            (tables.iter().flatten()).any(|table| at.wrapping_sub(table.address()) < table.size())
        };
        let names = file.dynamic_symbol_table()?;
        let relocations = file.dynamic_relocations()?.filter(|(at, _)| is_slot(*at));
        let relative = object::RelocationFlags::Elf {
            r_type: object::elf::R_X86_64_RELATIVE,
        };
        let slots = relocations.filter_map(|(at, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let name = names.symbol_by_index(index).ok()?.name().ok()?;
                Some((at, Slot::Symbol(name.into())))
            }
            _ => (relocation.flags() == relative)
                .then(|| (at, Slot::Address(relocation.addend() as u64))),
        });
        Some(slots.collect())
    };
    read().unwrap_or_default()
}
