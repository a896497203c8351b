// SPDX-License-Identifier: MIT OR GPL-2.0

//! Names the stubs of the procedure linkage table, which have no symbols.
//!
//! Each linker has several forms of stub, so they are decoded. A stub jumps through a slot of the
//! global offset table, and the relocation of that slot says which function it will hold.

use crate::elf::{Elf, Section};
use crate::table::{Symbol, Table};
use crate::text::{cut_at, MAX_SYMBOL_BYTES};
use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use object::elf::{Rel32, Rela64, R_386_IRELATIVE, R_X86_64_IRELATIVE};
use object::{pod, LittleEndian as LE, Object, ObjectSymbol, ObjectSymbolTable, SymbolIndex};
use std::ops::Range;

pub(crate) const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

#[derive(Clone, Copy)]
enum Target {
    /// An index into `.dynsym`.
    Symbol(u32),
    /// The address of an indirect function's resolver.
    Resolver(u64),
}

/// A symbol such as `memcpy@plt` for each stub whose function is known.
pub(crate) fn stubs(elf: &Elf, ifuncs: &Table) -> Vec<Symbol> {
    let lazy = relocations(elf, "plt");
    let got = [".got.plt", ".got"].iter().find_map(|n| elf.section(n));
    let plt = Plt {
        bitness: elf.bitness,
        got: got.map_or(0, |section| section.address),
        lazy: &lazy,
    };
    let sections = SECTIONS.iter().filter_map(|name| elf.section(name));
    let stubs: Vec<_> = sections.flat_map(|code| plt.decode(&code)).collect();

    let mut targets: HashMap<_, _> = stubs.iter().map(|&(_, slot)| (slot, None)).collect();
    let others = ["dyn", "iplt"].map(|name| relocations(elf, name));
    for &(slot, target) in lazy.iter().chain(others.iter().flatten()) {
        targets.entry(slot).and_modify(|old| *old = Some(target));
    }
    let file = elf.parse();
    let dynsym = file.as_ref().and_then(|file| file.dynamic_symbol_table());
    let name = |stub, slot| match targets[&slot]? {
        Target::Resolver(address) => Some(&*ifuncs.find(address).or(ifuncs.find(stub))?.name),
        Target::Symbol(index) => {
            let symbol = dynsym
                .as_ref()?
                .symbol_by_index(SymbolIndex(index as usize));
            symbol.ok()?.name().ok().filter(|name| !name.is_empty())
        }
    };
    let symbol = |(Range { start, end }, slot)| {
        let name = (cut_at(name(start, slot)?.as_bytes(), MAX_SYMBOL_BYTES) + "@plt").into();
        Some(Symbol { start, end, name })
    };
    stubs.into_iter().filter_map(symbol).collect()
}

/// The slots and targets in `.rela.NAME` or, on i386, in `.rel.NAME`.
fn relocations(elf: &Elf, name: &str) -> Vec<(u64, Target)> {
    let contents = |prefix| Some(elf.section(&format!("{prefix}.{name}"))?.data);
    let wide = |entry: &Rela64<LE>| {
        let target = match entry.r_type(LE, false) {
            R_X86_64_IRELATIVE => Target::Resolver(entry.r_addend.get(LE) as u64),
            _ => Target::Symbol(entry.r_sym(LE, false)),
        };
        (entry.r_offset.get(LE), target)
    };
    let narrow = |entry: &Rel32<LE>| {
        let slot = entry.r_offset.get(LE).into();
        let addend = || Some(u32::from_le_bytes(*elf.bytes_at(slot)?.first_chunk()?));
        let target = match entry.r_type(LE) {
            R_386_IRELATIVE => Target::Resolver(addend().unwrap_or(0).into()),
            _ => Target::Symbol(entry.r_sym(LE)),
        };
        (slot, target)
    };
    fn entries<T: pod::Pod>(data: &[u8]) -> impl Iterator<Item = &T> {
        pod::slice_from_all_bytes(data).unwrap_or_default().iter()
    }
    let [rela, rel] = [".rela", ".rel"].map(|prefix| contents(prefix).unwrap_or_default());
    (entries(&rela).map(wide).chain(entries(&rel).map(narrow))).collect()
}

struct Plt<'a> {
    bitness: u32,
    /// What `ebx` holds in the position-independent stubs of i386.
    got: u64,
    /// The relocations that a stub can ask the loader to resolve.
    lazy: &'a [(u64, Target)],
}

impl Plt<'_> {
    /// The addresses and the slot of each stub.
    fn decode(&self, code: &Section) -> Vec<(Range<u64>, u64)> {
        let mut stubs = Vec::<(Range<u64>, u64)>::new();
        let (mut start, mut pushed) = (code.address, None);
        let decoder = Decoder::with_ip(self.bitness, &code.data, start, DecoderOptions::NONE);
        for instruction in decoder {
            let (ip, end) = (instruction.ip(), instruction.next_ip());
            match (instruction.mnemonic(), instruction.op0_kind()) {
                (Mnemonic::Nop | Mnemonic::Int3, _) if ip == start => {}
                (Mnemonic::Jmp, OpKind::Memory) => {
                    stubs.push((start..end, self.slot(&instruction)))
                }
                // This half of a stub calls the loader. It follows the first half, unless that is
                // in `.plt.sec`; then it starts with an `endbr`.
                (Mnemonic::Jmp, _) => match (pushed.take(), stubs.last_mut()) {
                    (Some((at, _)), Some((first, _))) if at == first.end => first.end = end,
                    (Some((_, number)), _) => {
                        stubs.extend(self.lazy_slot(number).map(|slot| (start..end, slot)))
                    }
                    _ => {}
                },
                (Mnemonic::Push, _) => {
                    pushed = instruction.try_immediate(0).ok().map(|number| (ip, number));
                    continue;
                }
                _ => continue,
            }
            start = end;
        }
        stubs
    }

    fn slot(&self, jump: &Instruction) -> u64 {
        match jump.memory_base() {
            Register::EBX => (jump.memory_displacement32().wrapping_add(self.got as u32)).into(),
            _ => jump.memory_displacement64(),
        }
    }

    /// A stub pushes the index of its relocation or, on i386, the offset.
    fn lazy_slot(&self, pushed: u64) -> Option<u64> {
        let index = match self.bitness {
            32 => pushed as usize / size_of::<Rel32<LE>>(),
            _ => pushed as usize,
        };
        Some(self.lazy.get(index)?.0)
    }
}
