// SPDX-License-Identifier: MIT OR GPL-2.0

//! A driver whose struct has grown from 8 bytes to 16, with callers of every age.

use ibs_core::sized::{Extensible, UserMemory, UserStruct};
use std::cell::RefCell;

struct Grown;

impl Extensible for Grown {
    const MIN_SIZE: usize = 8;
}

/// The caller's struct. Any access beyond it faults.
struct Caller(RefCell<Vec<u8>>);

impl Caller {
    /// A struct of `size` bytes, of which those from 4 up to `filled` are 0xcc.
    fn new(size: usize, filled: usize) -> Self {
        let mut bytes = vec![0; size];
        bytes[..4].copy_from_slice(&(size as u32).to_ne_bytes());
        bytes[4..filled].fill(0xcc);
        Self(bytes.into())
    }
}

impl UserMemory for &Caller {
    type Error = &'static str;
    const EINVAL: Self::Error = "EINVAL";
    const E2BIG: Self::Error = "E2BIG";

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Self::Error> {
        let memory = self.0.borrow();
        bytes.copy_from_slice(memory.get(offset..offset + bytes.len()).ok_or("EFAULT")?);
        Ok(())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Self::Error> {
        let mut memory = self.0.borrow_mut();
        let place = memory.get_mut(offset..offset + bytes.len());
        place.ok_or("EFAULT")?.copy_from_slice(bytes);
        Ok(())
    }
}

/// What the driver gets, after the size.
fn copy_in(size: usize, filled: usize) -> Result<Vec<u8>, &'static str> {
    let mut ours = [0xff; 16];
    UserStruct::new::<Grown>(&Caller::new(size, filled))?.read(&mut ours)?;
    Ok(ours[4..].to_vec())
}

/// What the caller gets: the size, and the bytes after it.
fn copy_out(size: usize) -> Result<(u32, Vec<u8>), &'static str> {
    let caller = Caller::new(size, size);
    UserStruct::new::<Grown>(&caller)?.write(&[0xdd; 16])?;
    let bytes = caller.0.take();
    let (size, rest) = bytes.split_first_chunk().unwrap();
    Ok((u32::from_ne_bytes(*size), rest.to_vec()))
}

#[test]
fn an_older_caller_leaves_the_new_members_zero() {
    assert_eq!(copy_in(8, 8), Ok([&[0xcc; 4][..], &[0; 8]].concat()));
    assert_eq!(copy_in(12, 12), Ok([&[0xcc; 8][..], &[0; 4]].concat()));
    assert_eq!(copy_in(16, 16), Ok(vec![0xcc; 12]));
}

#[test]
fn an_older_caller_gets_no_more_than_it_has_room_for() {
    assert_eq!(copy_out(8), Ok((8, vec![0xdd; 4])));
    assert_eq!(copy_out(16), Ok((16, vec![0xdd; 12])));
}

#[test]
fn a_newer_caller_must_leave_unknown_members_zero() {
    assert_eq!(copy_in(4096, 16), Ok(vec![0xcc; 12]));
    assert_eq!(copy_in(24, 17), Err("E2BIG"));
    let caller = Caller::new(24, 4);
    caller.0.borrow_mut()[23] = 1;
    let last_byte_set = UserStruct::new::<Grown>(&caller).unwrap();
    assert_eq!(last_byte_set.read(&mut [0; 16]), Err("E2BIG"));
}

#[test]
fn a_newer_caller_gets_zeroes_and_learns_our_size() {
    assert_eq!(copy_out(24), Ok((16, [&[0xdd; 12][..], &[0; 8]].concat())));
}

#[test]
fn a_size_that_no_release_had_is_refused() {
    assert_eq!(copy_in(7, 7), Err("EINVAL"));
    assert_eq!(copy_out(7), Err("EINVAL"));
    assert_eq!(copy_in(4097, 4), Err("E2BIG"));
    assert_eq!(copy_out(4097), Err("E2BIG"));
}
