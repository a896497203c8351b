// SPDX-License-Identifier: MIT OR GPL-2.0

//! Numbers as people type them in options, and as they like to read them.

/// Parses `65536`, `65_536`, `0x10000`, `64k`, `64KiB` or `1.5M`; for clap's `value_parser`.
///
/// The suffixes k, M, G and T are powers of 1024.
pub fn parse<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let value = parse_u64(text.trim())?;
    T::try_from(value).map_err(|_| format!("{value} is too large"))
}

fn parse_u64(text: &str) -> Result<u64, String> {
    const EXPECTED: &str = "expected a whole number such as 65536, 0x10000 or 64k";
    const TOO_LARGE: &str = "it does not fit in 64 bits";

    let text = text.strip_prefix('+').unwrap_or(text);
    let text = text.replace('_', "").to_ascii_lowercase();
    if let Some(digits) = text.strip_prefix("0x") {
        if digits.is_empty() || !digits.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(EXPECTED.into());
        }
        return u64::from_str_radix(digits, 16).map_err(|_| TOO_LARGE.into());
    }

    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (digits, suffix) = text.split_at(end.unwrap_or(text.len()));
    let shift = match suffix.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        _ => return Err(EXPECTED.into()),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    // In much of the world 1.000 is a thousand, so only a short fraction with a suffix is one.
    let is_fraction = shift != 0 && matches!(fraction.len(), 1 | 2) && !fraction.contains('.');
    if whole.is_empty() || (digits.contains('.') && !is_fraction) {
        return Err(EXPECTED.into());
    }
    let mantissa: u64 = [whole, fraction].concat().parse().map_err(|_| TOO_LARGE)?;
    let scaled = u128::from(mantissa) << shift;
    let divisor = 10u128.pow(fraction.len() as u32);
    if scaled % divisor != 0 {
        return Err(EXPECTED.into());
    }
    u64::try_from(scaled / divisor).map_err(|_| TOO_LARGE.into())
}

/// Writes 1234567 as `1,234,567`.
pub fn grouped(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), value % 1000),
    }
}

/// A percentage that is `0.0%` only for none, and `100.0%` only for all.
pub fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part > 0 && percent < 0.05 => "<0.1%".into(),
        percent if part < whole && percent >= 99.95 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds < 1.0 {
        true => format!("{:.2} ms", seconds * 1e3),
        false => format!("{seconds:.2} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_number() {
        for text in [
            "65536", " 65536 ", "+65536", "65_536", "065536", "0x10000", "0X1_0000", "64k", "64K",
            "64 KiB", "64kB",
        ] {
            assert_eq!(parse::<u64>(text), Ok(65536), "{text}");
        }
        assert_eq!(parse::<u64>("1M"), Ok(1 << 20));
        assert_eq!(parse::<u64>("1.5G"), Ok(3 << 29));
        assert_eq!(parse::<u64>("0x1b"), Ok(27));
        assert_eq!(parse::<u64>("0xffffffffffffffff"), Ok(u64::MAX));
    }

    #[test]
    fn doubtful_spellings_are_refused() {
        for text in [
            "", "k", "0x", "0x+1", "-1", "1.000", "1.000k", "1,000", "1,5M", "1.1k", "1.", ".5k",
            "1..k", "1e6", "64q", "0x10k", "６４",
        ] {
            let error = parse::<u64>(text).unwrap_err();
            assert!(error.starts_with("expected"), "{text}: {error}");
        }
    }

    #[test]
    fn nothing_wraps_around() {
        for text in ["18446744073709551616", "0x10000000000000000", "16777216T"] {
            assert!(parse::<u64>(text).unwrap_err().contains("64 bits"));
        }
        assert_eq!(parse::<u32>("4G"), Err("4294967296 is too large".into()));
    }

    #[test]
    fn thousands_are_grouped() {
        assert_eq!(grouped(0), "0");
        assert_eq!(grouped(1_002_030), "1,002,030");
    }
}
