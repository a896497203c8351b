// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers as text, without the cost of `core::fmt`.

/// Appends `value` in decimal.
#[inline]
pub fn decimal(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends `value` as `{:#x}` would.
#[inline]
pub fn hex(out: &mut Vec<u8>, value: u64) {
    let digits = value.checked_ilog2().unwrap_or(0) / 4 + 1;
    let leading = value << (64 - 4 * digits);
    // Appending all 16 digits and cutting back is cheaper than a loop of varying length.
    let mut text = [0; 18];
    text[..2].copy_from_slice(b"0x");
    for (pair, byte) in text[2..].chunks_exact_mut(2).zip(leading.to_be_bytes()) {
        pair.copy_from_slice(&HEX_PAIRS[usize::from(byte)]);
    }
    let end = out.len() + 2 + digits as usize;
    out.extend_from_slice(&text);
    out.truncate(end);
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
    #[test]
    fn hex_agrees_with_fmt_at_every_length() {
        for shift in 0..=64 {
            let value = 0xfedc_ba98_7654_3210_u64.checked_shr(shift).unwrap_or(0);
            let mut out = b"x".to_vec();
            super::hex(&mut out, value);
            assert_eq!(out, format!("x{value:#x}").as_bytes());
        }
    }
}
