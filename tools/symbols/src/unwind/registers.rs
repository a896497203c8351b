// SPDX-License-Identifier: MIT OR GPL-2.0

//! A thread's registers in one frame, and the copy of its stack.

use gimli::{Register, X86, X86_64};
use ibs_trace::Stack;

/// The general registers and the instruction pointer.
const COUNT: usize = 17;

/// What differs between 32-bit and 64-bit code.
pub(super) struct Abi {
    /// The size of an address, in bytes.
    pub word: u8,
    pub sp: Register,
    pub bp: Register,
    pub ip: Register,
    /// For each DWARF register, its number in a stored stack, which is that of x86-64.
    stored_as: &'static [usize],
}

impl Abi {
    pub fn of(is_32_bit: bool) -> &'static Self {
        match is_32_bit {
            true => &Self {
                word: 4,
                sp: X86::ESP,
                bp: X86::EBP,
                ip: X86::RA,
                stored_as: &[0, 2, 1, 3, 7, 6, 4, 5],
            },
            false => &Self {
                word: 8,
                sp: X86_64::RSP,
                bp: X86_64::RBP,
                ip: X86_64::RA,
                stored_as: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
            },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Registers<'a> {
    pub abi: &'static Abi,
    /// By DWARF number.
    values: [Option<u64>; COUNT],
    copy: &'a [u8],
    /// The address of the copy's first byte.
    copy_start: u64,
}

impl<'a> Registers<'a> {
    /// Those of the innermost user frame, if `stack` has at least the stack pointer.
    pub fn new(stack: Stack<'a>) -> Option<Self> {
        let abi = Abi::of(stack.is_32_bit());
        let mask = u64::MAX >> (64 - 8 * abi.word);
        let mut values = [None; COUNT];
        for (value, &number) in values.iter_mut().zip(abi.stored_as) {
            *value = stack.register(number).map(|stored| stored & mask);
        }
        values[usize::from(abi.ip.0)] = stack.user_frames().next();
        Some(Self {
            abi,
            values,
            copy: stack.copy(),
            copy_start: values[usize::from(abi.sp.0)]?,
        })
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.values.get(usize::from(register.0))?
    }

    /// Ignores the vector registers, which no rule for finding a caller reads.
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    pub fn sp(&self) -> Option<u64> {
        self.get(self.abi.sp)
    }

    pub fn bp(&self) -> Option<u64> {
        self.get(self.abi.bp)
    }

    pub fn ip(&self) -> Option<u64> {
        self.get(self.abi.ip)
    }

    /// The word at `address`, if the copy has it.
    pub fn read(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.copy_start)?).ok()?;
        let size = usize::from(self.abi.word);
        let mut word = [0; 8];
        word[..size].copy_from_slice(self.copy.get(offset..)?.get(..size)?);
        Some(u64::from_le_bytes(word))
    }

    /// The registers after a `ret`.
    pub fn after_return(mut self) -> Option<Self> {
        self.pop(self.abi.ip)?;
        Some(self)
    }

    /// The registers after a `leave` and a `ret`, as in a function that has a frame pointer.
    pub fn after_leave(mut self) -> Option<Self> {
        let bp = self.bp().filter(|&bp| Some(bp) >= self.sp())?;
        self.set(self.abi.sp, Some(bp));
        self.pop(self.abi.bp)?;
        self.after_return()
    }

    fn pop(&mut self, register: Register) -> Option<()> {
        let sp = self.sp()?;
        self.set(register, Some(self.read(sp)?));
        self.set(self.abi.sp, sp.checked_add(self.abi.word.into()));
        Some(())
    }
}
