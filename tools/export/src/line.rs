// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds a line of CSV in a fixed buffer. `core::fmt` or a growing vector would be most of the
//! cost of an export.

/// More than any line takes without its names, and the few bytes that a store may overshoot.
pub const LINE_ROOM: usize = 2048;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const EIGHT_DIGITS: u64 = 100_000_000;

/// A line that is being written.
///
/// Numbers are stored at their full width and the end then moves by their true length, which is
/// cheaper than a copy of varying size.
pub struct Line<'a> {
    room: &'a mut [u8],
    end: usize,
}

impl<'a> Line<'a> {
    #[inline(always)]
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, end: 0 }
    }

    #[inline(always)]
    pub fn written(&self) -> &[u8] {
        &self.room[..self.end]
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.push_part(bytes, bytes.len());
    }

    #[inline(always)]
    fn push_part(&mut self, bytes: &[u8], length: usize) {
        self.room[self.end..self.end + bytes.len()].copy_from_slice(bytes);
        self.end += length;
    }

    #[inline(always)]
    pub fn decimal(&mut self, value: u64) {
        let (high, low) = (value / EIGHT_DIGITS, value % EIGHT_DIGITS);
        if high == 0 {
            return self.leading_digits(low);
        } else if high < EIGHT_DIGITS {
            self.leading_digits(high);
        } else {
            self.leading_digits(high / EIGHT_DIGITS);
            self.push(&(digits(high % EIGHT_DIGITS) | ZEROS).to_le_bytes());
        }
        self.push(&(digits(low) | ZEROS).to_le_bytes());
    }

    #[inline(always)]
    pub fn signed(&mut self, value: i64) {
        if value < 0 {
            self.push(b"-");
        }
        self.decimal(value.unsigned_abs());
    }

    /// A value of up to eight digits, without zeros in front.
    #[inline(always)]
    fn leading_digits(&mut self, value: u64) {
        let digits = digits(value);
        // The last digit stays even if it is 0.
        let zeros = (digits | 1 << 56).trailing_zeros() / 8;
        self.push_part(
            &(digits >> (8 * zeros) | ZEROS).to_le_bytes(),
            8 - zeros as usize,
        );
    }

    /// As `{:#x}`.
    #[inline(always)]
    pub fn hex(&mut self, value: u64) {
        let zeros = (value | 1).leading_zeros() / 4;
        let pairs = (value << (4 * zeros))
            .to_be_bytes()
            .map(|byte| HEX_PAIRS[usize::from(byte)]);
        self.push(b"0x");
        self.push_part(pairs.as_flattened(), 16 - zeros as usize);
    }
}

/// The eight decimal digits of `value`, one a byte, with the first in the lowest.
///
/// Each step splits every lane in two at once, dividing by a multiplication and a shift.
#[inline(always)]
fn digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos - 10 * tens) << 8
}

static HEX_PAIRS: [[u8; 2]; 256] = {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    let mut pairs = [[0; 2]; 256];
    let mut byte = 0;
    while byte < pairs.len() {
        pairs[byte] = [DIGITS[byte >> 4], DIGITS[byte & 0xf]];
        byte += 1;
    }
    pairs
};

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn numbers_agree_with_fmt() {
        let every_lane = (0..10_000).map(|four| four * 10_001);
        let every_hex_length =
            (0..64).flat_map(|n| [0xfedc_ba98_7654_3210 >> n, 1 << n, u64::MAX >> n]);
        let every_length = (0..20).flat_map(|n| [10_u64.pow(n) - 1, 10_u64.pow(n)]);
        for value in every_lane.chain(every_hex_length).chain(every_length) {
            let mut room = [0; 80];
            let mut line = Line::new(&mut room);
            line.decimal(value);
            line.hex(value);
            line.signed(value as i64);
            assert_eq!(
                line.written(),
                format!("{value}{value:#x}{}", value as i64).as_bytes()
            );
        }
    }
}
