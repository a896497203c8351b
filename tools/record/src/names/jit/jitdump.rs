// SPDX-License-Identifier: MIT OR GPL-2.0

//! Parses `jit-PID.dump`. Linux's `tools/perf/Documentation/jitdump-specification.txt` has the format.

use foldhash::HashMap;
use ibs_trace::CodeSymbol;

use super::growing::Part;
use super::perf_map::name;
use crate::clock;
use crate::names::timebase;

const MAGIC: u32 = 0x4a69_5444;
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
const ARCH_TIMESTAMP: u64 = 1;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;

/// V8 has this in the header's padding. It adds the size of an ELF header to the address of each
/// line, to make up for where `perf inject` once put the code.
const V8_PADDING: u32 = 0xdead_beef;
const V8_LINE_SHIFT: u64 = 0x40;

/// Threads write their records in turns, so the lines of a few functions can wait at once.
const MAX_WAITING: usize = 64;

pub struct Jitdump {
    /// How far the process's `CLOCK_MONOTONIC` is ahead of the recorder's.
    clock_offset: i64,
    /// If records have the time-stamp counter: its value at some time, and that time.
    tsc_base: Option<(u64, u64)>,
    is_v8: bool,
    /// The latest records of lines whose function has not been loaded yet, by its address.
    waiting: Vec<(u64, Vec<u8>)>,
    /// The functions, by their index, for when they move.
    loaded: HashMap<u64, CodeSymbol>,
}

/// The bytes of a record that have not been read yet.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const SIZE: usize>(&mut self) -> Option<[u8; SIZE]> {
        let (first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*first)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let (text, rest) = self.0.split_at(self.0.iter().position(|&byte| byte == 0)?);
        self.0 = &rest[1..];
        Some(text)
    }
}

impl Jitdump {
    pub fn new(clock_offset: i64) -> Self {
        Self {
            clock_offset,
            tsc_base: None,
            is_v8: false,
            waiting: Vec::new(),
            loaded: HashMap::default(),
        }
    }

    /// The length of the whole records, and their symbols.
    pub fn parse(&mut self, part: Part) -> Result<(usize, Vec<CodeSymbol>), &'static str> {
        let (mut length, mut symbols) = (0, Vec::new());
        if part.is_first {
            return Ok((self.header(part.bytes).unwrap_or(Ok(0))?, symbols));
        }
        loop {
            let mut fields = Fields(&part.bytes[length..]);
            let (Some(kind), Some(size), Some(stamp)) = (fields.u32(), fields.u32(), fields.u64())
            else {
                break;
            };
            let body = (size as usize).checked_sub(RECORD_HEADER);
            let Some(body) = fields.0.get(..body.ok_or("it is damaged")?) else {
                break;
            };
            // A time that is yet to come is of some other clock.
            let time = Some(self.time(stamp)).filter(|time| (1..=timebase::now()).contains(time));
            let times = time.map_or(part.written, |time| (time, time));
            let first = symbols.len();
            (self.record(kind, Fields(body), &mut symbols)).ok_or("it is damaged")?;
            for symbol in &mut symbols[first..] {
                (symbol.earliest_tsc, symbol.tsc) = times;
            }
            length += size as usize;
        }
        Ok((length, symbols))
    }

    /// Gives its length, or nothing if it is not all there yet.
    fn header(&mut self, bytes: &[u8]) -> Option<Result<usize, &'static str>> {
        let mut fields = Fields(bytes);
        let [magic, _version, size, _machine, padding, _pid] = [(); 6].map(|()| fields.u32());
        let (_time, flags, size) = (fields.u64()?, fields.u64()?, size? as usize);
        if magic != Some(MAGIC) || size < FILE_HEADER {
            return Some(Err("it is no jitdump file"));
        }
        *self = Self::new(self.clock_offset);
        self.is_v8 = padding == Some(V8_PADDING);
        if flags & ARCH_TIMESTAMP != 0 {
            self.tsc_base = Some(both_clocks());
            // The counter's rate is measured from here, which takes some time.
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        (size <= bytes.len()).then_some(Ok(size))
    }

    fn time(&self, stamp: u64) -> u64 {
        let Some((first_tsc, first_time)) = self.tsc_base else {
            return stamp.saturating_add_signed(self.clock_offset.saturating_neg());
        };
        let (tsc, time) = both_clocks();
        let tick = (time - first_time) as f64 / tsc.wrapping_sub(first_tsc) as f64;
        time.saturating_add_signed((stamp.wrapping_sub(tsc) as i64 as f64 * tick) as i64)
    }

    fn record(&mut self, kind: u32, mut fields: Fields, out: &mut Vec<CodeSymbol>) -> Option<()> {
        match kind {
            CODE_LOAD => {
                let [_ids, _vma, start, size, index] = [(); 5].map(|()| fields.u64());
                let mut symbol = CodeSymbol::new(start?, size?, name(fields.text()?), 0);
                if let Some(at) = self.waiting.iter().rposition(|w| w.0 == symbol.start) {
                    let lines = self.waiting.remove(at).1;
                    self.add_lines(&lines, &mut symbol);
                }
                self.loaded.insert(index?, symbol.clone());
                out.push(symbol);
            }
            CODE_MOVE => {
                let [_ids, _vma, old, new, size, index] = [(); 6].map(|()| fields.u64());
                out.push(CodeSymbol::new(old?, size?, String::new(), 0));
                let mut moved = self.loaded.get(&index?).cloned().unwrap_or_default();
                (moved.start, moved.end) = (new?, new?.saturating_add(size?));
                out.push(moved);
            }
            CODE_DEBUG_INFO => {
                self.waiting
                    .drain(..self.waiting.len().saturating_sub(MAX_WAITING));
                self.waiting.push((fields.u64()?, fields.0.to_vec()));
            }
            _ => {}
        }
        Some(())
    }

    fn add_lines(&self, record: &[u8], symbol: &mut CodeSymbol) {
        let name = symbol.name.clone();
        let is_text = |name: &&str| !name.contains(char::is_control);
        let as_written = self.lines(record, |fields| {
            std::str::from_utf8(fields.text()?).ok().filter(is_text)
        });
        // The V8 of Node.js 20 frees a script's name before it writes it, which spoils the first 16
        // bytes. Its function names end in the same path, with a line and a column.
        let position = |c: char| c == ':' || c.is_ascii_digit();
        let with_path = |(space, _)| {
            let path = name[space + 1..].trim_end_matches(position);
            self.lines(record, |fields| {
                let (written, rest) = fields.0.split_at_checked(path.len())?;
                fields.0 = rest.strip_prefix(b"\0")?;
                (written.get(16..) == path.as_bytes().get(16..)).then_some(path)
            })
        };
        let spaces = name.match_indices(' ').filter(|_| self.is_v8);
        let lines = as_written.or_else(|| spaces.take(8).find_map(with_path));
        symbol.set_lines(lines.unwrap_or_default());
    }

    /// The address, file and number of each line in `record`, if `file` can read every file's name.
    fn lines<'a>(
        &self,
        record: &'a [u8],
        file: impl Fn(&mut Fields<'a>) -> Option<&'a str>,
    ) -> Option<Vec<(u64, &'a str, u32)>> {
        const SAME_FILE: &[u8] = b"\xff\0";
        let shift = if self.is_v8 { V8_LINE_SHIFT } else { 0 };
        let (mut fields, mut last) = (Fields(record), None);
        let count = fields.u64()?;
        let line = |_| {
            let (address, line, _column) = (fields.u64()?, fields.u32()?, fields.u32()?);
            match fields.0.strip_prefix(SAME_FILE) {
                Some(rest) => fields.0 = rest,
                None => last = file(&mut fields),
            }
            Some((
                address.wrapping_sub(shift),
                last.filter(|name| !name.is_empty())?,
                line,
            ))
        };
        (0..count).map(line).collect()
    }
}

fn both_clocks() -> (u64, u64) {
    let (tsc, time) = clock::now_and(clock::tsc, rustix::time::ClockId::Monotonic);
    (tsc, time as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn header(padding: u64, flags: u64) -> Vec<u8> {
        words(&[1 << 32 | u64::from(MAGIC), 40, padding, 0, flags])
    }

    fn record(kind: u32, time: u64, body: &[&[u8]]) -> Vec<u8> {
        let body = body.concat();
        let size = (RECORD_HEADER + body.len()) as u64;
        [words(&[size << 32 | u64::from(kind), time]), body].concat()
    }

    fn load(time: u64) -> Vec<u8> {
        let fields = words(&[0, 0x1000, 0x1000, 0x60, 7]);
        record(CODE_LOAD, time, &[&fields, b"hot\0", &[0x90; 0x60]])
    }

    fn parse(header: &[u8], records: &[u8]) -> Result<(usize, Vec<CodeSymbol>), &'static str> {
        let part = |bytes, is_first| Part {
            bytes,
            is_first,
            is_last: true,
            written: (1, 2),
        };
        let mut jitdump = Jitdump::new(100);
        assert_eq!(jitdump.parse(part(header, true))?.0, FILE_HEADER);
        jitdump.parse(part(records, false))
    }

    #[test]
    fn a_function_has_its_lines_and_time_and_keeps_them_when_it_moves() {
        let (first, second) = (words(&[0x1000, 2, 0x1040, 3]), words(&[0x1050, 4]));
        let lines = record(CODE_DEBUG_INFO, 0, &[&first, b"a.js\0", &second, b"\xff\0"]);
        let moved = record(CODE_MOVE, 700, &[&words(&[0, 0, 0x1000, 0x2000, 0x60, 7])]);
        let records = [lines, load(600), record(99, 0, &[]), moved].concat();

        let (length, symbols) = parse(&header(0, 0), &records).unwrap();
        assert_eq!(length, records.len());
        let found = symbols.iter().map(|s| (s.start, s.end, &*s.name, s.tsc));
        let expected = [
            (0x1000, 0x1060, "hot", 500),
            (0x1000, 0x1060, "", 600),
            (0x2000, 0x2060, "hot", 600),
        ];
        assert_eq!(Vec::from_iter(found), expected);
        let lines = [0x203f, 0x2040, 0x2050].map(|address| symbols[2].line(address));
        assert_eq!(lines, [None, Some(("a.js", 3)), Some(("a.js", 4))]);

        let (_, of_v8) = parse(&header(V8_PADDING.into(), 0), &records).unwrap();
        assert_eq!(of_v8[0].line(0x1010), Some(("a.js", 4)));
    }

    #[test]
    fn a_file_name_that_v8_has_spoiled_is_taken_from_the_function() {
        let line = |padding: u32, written: &[u8]| {
            let lines = record(
                CODE_DEBUG_INFO,
                0,
                &[&words(&[0x1000, 1, 0x1040, 5]), written],
            );
            let fields = words(&[0, 0x1000, 0x1000, 0x60, 7]);
            let load = record(
                CODE_LOAD,
                0,
                &[&fields, b"get x /home/me/my app/a.js:3:13\0"],
            );
            let (_, symbols) = parse(&header(padding.into(), 0), &[lines, load].concat()).unwrap();
            symbols[0]
                .line(0x1040)
                .map(|(file, line)| format!("{file}:{line}"))
        };
        let spoiled = |end: &[u8]| [&words(&[0x232b4, 0xb0d1_ca2a_8514_106e]), end].concat();
        let expected = Some("/home/me/my app/a.js:5".into());
        assert_eq!(line(V8_PADDING, &spoiled(b"a.js\0")), expected);
        assert_eq!(line(V8_PADDING, &spoiled(b"b.js\0")), None);
        assert_eq!(line(0, &spoiled(b"a.js\0")), None);
    }

    #[test]
    fn times_of_other_clocks_are_converted_or_not_believed() {
        let times = |flags, stamp| {
            let (_, symbols) = parse(&header(0, flags), &load(stamp)).unwrap();
            (symbols[0].earliest_tsc, symbols[0].tsc)
        };
        assert_eq!(times(0, u64::MAX / 2), (1, 2));
        let (earliest, latest) = times(ARCH_TIMESTAMP, clock::tsc());
        assert!(earliest == latest && latest > 2);
    }

    #[test]
    fn a_cut_record_waits_and_a_damaged_one_is_refused() {
        let (header, whole) = (header(0, 0), load(600));
        for length in 0..whole.len() {
            assert_eq!(parse(&header, &whole[..length]), Ok((0, Vec::new())));
        }
        assert_eq!(parse(&header, &[0; 16]), Err("it is damaged"));
        assert_eq!(
            parse(&header, &record(CODE_LOAD, 0, &[])),
            Err("it is damaged")
        );
        assert_eq!(parse(&[1; 40], &[]), Err("it is no jitdump file"));
    }
}
