// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes the least `perf.data` in which perf decodes raw IBS samples.

use crate::support::Cpu;

const PMU_TYPE: u32 = 11;
const HEADER_SIZE: u64 = 104;
const ATTR_SIZE: u64 = 128;

fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn number(value: u32) -> Vec<u8> {
    value.to_le_bytes().to_vec()
}

fn string(text: &str) -> Vec<u8> {
    [number(64), format!("{text:\0<64}").into_bytes()].concat()
}

/// The sections that describe the machine, by their bit in the header.
fn features((family, model, capabilities): Cpu, pmu: &str) -> Vec<(u32, Vec<u8>)> {
    let mut features = vec![
        (6, string("x86_64")),
        (9, string(&format!("AuthenticAMD,{family},{model},0"))),
        (16, [number(1), number(PMU_TYPE), string(pmu)].concat()),
    ];
    if capabilities & 1 << 11 != 0 {
        let names = ["zen4_ibs_extensions", "1", "ibs_op"].map(string).concat();
        features.push((31, [number(1), number(1), names].concat()));
    }
    features
}

/// `pmu` is `ibs_op` or `ibs_fetch`, and each sample is its registers in the kernel's order.
pub fn file(cpu: Cpu, pmu: &str, samples: &[Vec<u64>]) -> Vec<u8> {
    const RECORD_SAMPLE: u64 = 9;
    const SAMPLE_RAW: u64 = 1 << 10;

    // The event, and after it an empty section of ids.
    let mut attr = words(&[u64::from(PMU_TYPE) | ATTR_SIZE << 32, 0, 65536, SAMPLE_RAW]);
    attr.resize(ATTR_SIZE as usize + 16, 0);

    let mut data = Vec::new();
    for registers in samples {
        let size = 8 * registers.len() as u64;
        data.extend(words(&[
            RECORD_SAMPLE | (16 + size) << 48,
            (4 + size) | u64::from(cpu.2) << 32,
        ]));
        data.extend(words(registers));
    }

    let features = features(cpu, pmu);
    let (attr_size, data_size) = (attr.len() as u64, data.len() as u64);
    let mut file = b"PERFILE2".to_vec();
    file.extend(words(&[HEADER_SIZE, attr_size, HEADER_SIZE, attr_size]));
    file.extend(words(&[HEADER_SIZE + attr_size, data_size, 0, 0]));
    file.extend(words(&[
        features.iter().map(|(bit, _)| 1 << bit).sum(),
        0,
        0,
        0,
    ]));
    file.extend([attr, data].concat());
    let mut offset = file.len() + 16 * features.len();
    for (_, section) in &features {
        file.extend(words(&[offset as u64, section.len() as u64]));
        offset += section.len();
    }
    file.extend(features.into_iter().flat_map(|(_, section)| section));
    file
}
