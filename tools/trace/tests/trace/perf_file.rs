// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds a `perf.data` by Linux's description of the format, without the library's help.

use std::io::Write;

pub const USER: u16 = 2;
pub const EXACT: u16 = 1 << 14;
pub const KERNEL_MARK: u64 = -128_i64 as u64;
pub const USER_MARK: u64 = -512_i64 as u64;
/// Those of Zen 4.
pub const CAPABILITIES: u64 = 0xbff;
const ATTR_SIZE: u64 = 128;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn pair(low: u64, high: u64) -> u64 {
    low | high << 32
}

/// `text`, with a NUL and then more up to a whole word.
pub fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

pub fn record(kind: u64, misc: u16, body: &[u8]) -> Vec<u8> {
    let header = kind | u64::from(misc) << 32 | (8 + body.len() as u64) << 48;
    [&header.to_le_bytes(), body].concat()
}

fn number(value: usize) -> Vec<u8> {
    (value as u32).to_le_bytes().to_vec()
}

fn string(text: &str) -> Vec<u8> {
    [number(padded(text).len()), padded(text)].concat()
}

/// An event. Its id is 100 plus its index.
#[derive(Clone, Default)]
pub struct PerfEvent {
    pub name: &'static str,
    pub pmu: u64,
    pub config: u64,
    pub config1: u64,
    pub period: u64,
    pub sample_type: u64,
    pub precise_ip: u64,
    pub user_registers: u64,
}

impl PerfEvent {
    fn attr(&self) -> Vec<u8> {
        let flags = self.precise_ip << 15 | 1 << 18;
        let mut attr = words(&[pair(self.pmu, ATTR_SIZE), self.config, self.period]);
        attr.extend(words(&[self.sample_type, 0, flags, 0, self.config1]));
        attr.extend(words(&[0, 0, self.user_registers]));
        attr.resize(ATTR_SIZE as usize, 0);
        attr
    }
}

#[derive(Clone, Default)]
pub struct PerfFile {
    pub cpuid: &'static str,
    pub pmus: Vec<(usize, &'static str)>,
    pub events: Vec<PerfEvent>,
    /// Each with its `misc` and its path.
    pub build_ids: Vec<(u16, &'static str, [u8; 20])>,
    pub data: Vec<u8>,
    /// Further sections, with numbers above 16.
    pub more_features: Vec<(u64, Vec<u8>)>,
}

impl PerfFile {
    fn build_id_records(&self) -> Vec<u8> {
        let records = self.build_ids.iter().flat_map(|&(misc, path, id)| {
            record(
                67,
                misc,
                &[&[0xff; 4][..], &id, &[0; 4], &padded(path)].concat(),
            )
        });
        records.collect()
    }

    /// The sections by their numbers, but for the build ids.
    fn features(&self) -> Vec<(u64, Vec<u8>)> {
        let mut events = [number(self.events.len()), number(ATTR_SIZE as usize)].concat();
        for (event, id) in self.events.iter().zip(100..) {
            events.extend([event.attr(), number(1), string(event.name), words(&[id])].concat());
        }
        let mut pmus = number(self.pmus.len());
        for &(pmu, name) in &self.pmus {
            pmus.extend([number(pmu), string(name)].concat());
        }
        let mut features = vec![
            (3, string("server")),
            (6, string("x86_64")),
            (7, [number(16), number(16)].concat()),
            (9, string(self.cpuid)),
            (11, [number(2), string("perf"), string("record")].concat()),
            (12, events),
            (16, pmus),
        ];
        features.extend(self.more_features.clone());
        features
    }

    /// Where the data starts in [`Self::to_file`].
    pub fn data_start(&self) -> usize {
        104 + self.events.len() * (8 + ATTR_SIZE as usize + 16)
    }

    pub fn to_file(&self) -> Vec<u8> {
        let mut features = self.features();
        features.insert(0, (2, self.build_id_records()));
        let (events, start) = (self.events.len() as u64, self.data_start() as u64);
        let entry = ATTR_SIZE + 16;
        let bits = features.iter().map(|(number, _)| 1 << number).sum();
        let mut file = b"PERFILE2".to_vec();
        file.extend(words(&[104, entry, 104 + 8 * events, entry * events]));
        file.extend(words(&[start, self.data.len() as u64, 0, 0, bits, 0, 0, 0]));
        file.extend(words(&Vec::from_iter(100..100 + events)));
        for (event, index) in self.events.iter().zip(0..) {
            file.extend([event.attr(), words(&[104 + 8 * index, 8])].concat());
        }
        file.extend(&self.data);
        let mut offset = file.len() + 16 * features.len();
        for (_, section) in &features {
            file.extend(words(&[offset as u64, section.len() as u64]));
            offset += section.len();
        }
        file.extend(features.into_iter().flat_map(|(_, section)| section));
        file
    }

    /// As from `perf record -o - | perf inject --build-ids`, where the ids follow the mappings.
    pub fn to_pipe(&self) -> Vec<u8> {
        let mut file = [&b"PERFILE2"[..], &words(&[16])].concat();
        for (event, id) in self.events.iter().zip(100..) {
            file.extend(record(64, 0, &[event.attr(), words(&[id])].concat()));
        }
        for (number, section) in self.features() {
            file.extend(record(80, 0, &[words(&[number]), section].concat()));
        }
        [file, self.data.clone(), self.build_id_records()].concat()
    }

    /// Its data as one zstd stream that never ends, in records of type 81 or 83. The stream is
    /// flushed, and a record is written, after each `step` bytes.
    pub fn compressed(&self, kind: u64, step: usize) -> Self {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        let mut data = Vec::new();
        for part in self.data.chunks(step) {
            encoder
                .write_all(part)
                .and_then(|()| encoder.flush())
                .unwrap();
            let mut body = std::mem::take(encoder.get_mut());
            if kind == 83 {
                body = [words(&[body.len() as u64]), body].concat();
                body.resize(body.len().next_multiple_of(8), 0);
            }
            data.extend([record(kind, 0, &body), record(68, 0, &[])].concat());
        }
        Self {
            data,
            ..self.clone()
        }
    }
}
