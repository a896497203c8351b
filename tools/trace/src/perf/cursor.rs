// SPDX-License-Identifier: MIT OR GPL-2.0

//! Takes little-endian fields from the front of a record, and fails at its end.

/// A record is shorter than its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a perf record is shorter than its fields")]
#[non_exhaustive]
pub struct Malformed;

/// An array of 64-bit words in a record, which need not be aligned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    /// The word at `index`.
    pub fn get(&self, index: usize) -> Option<u64> {
        Cursor(self.0.get(index.checked_mul(8)?..)?).u64().ok()
    }

    /// `N` words, from `index` on.
    #[inline]
    pub(crate) fn array<const N: usize>(&self, index: usize) -> Option<[u64; N]> {
        let mut bytes = Cursor(self.0.get(8 * index..)?.get(..8 * N)?);
        Some(std::array::from_fn(|_| bytes.u64().unwrap_or(0)))
    }

    /// All of them.
    pub fn iter(&self) -> impl Iterator<Item = u64> + Clone + 'a {
        let mut cursor = Cursor(self.0);
        std::iter::from_fn(move || cursor.u64().ok())
    }
}

/// What is left of a record.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub(crate) &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (first, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub(crate) fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_le_bytes)
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next word if it `is_present`, else 0.
    #[inline]
    pub(crate) fn u64_if(&mut self, is_present: bool) -> Result<u64, Malformed> {
        match is_present {
            true => self.u64(),
            false => Ok(0),
        }
    }

    #[inline]
    pub(crate) fn bytes(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(length).map_err(|_| Malformed)?;
        let (first, rest) = self.0.split_at_checked(length).ok_or(Malformed)?;
        self.0 = rest;
        Ok(first)
    }

    #[inline]
    pub(crate) fn words(&mut self, count: u64) -> Result<Words<'a>, Malformed> {
        self.bytes(count.saturating_mul(8)).map(Words)
    }

    /// The bytes before the first NUL, or all of them.
    pub(crate) fn c_string(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}
