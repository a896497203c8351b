// SPDX-License-Identifier: MIT OR GPL-2.0

//! Writes a `perf.data` of made-up samples to standard output, for the benchmarks.
//!
//! Usage: `synthetic_perf_mem SAMPLES`. The records are those of `perf mem record` on Zen 4, and
//! the samples are spread as those of `synthetic` are. The code is this program's own, so that
//! both readers have symbols to look up.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/trace/perf_file.rs"]
mod perf_file;

use fastrand::Rng;
use ibs_trace::perf::sample_type::*;
use perf_file::*;
use std::error::Error;
use std::io::Write;

const PID: u64 = 4000;
const THREADS: u64 = 16;
const ADDRESSES: u64 = 16384;
const KERNEL: u64 = 0xffff_ffff_8100_0000;
const DATA: u64 = 0x7f00_0000_0000;
/// perf empties each CPU's ring in turn, and then ends the round.
const SAMPLES_IN_RING: u64 = 256;

/// `union perf_mem_data_src`, as Linux gives it for IBS.
const NO_ACCESS: u64 = 0x1e_0508_0021;
const STORE_IN_L1: u64 = 0x2_2908_0144;
const LOAD_FROM_L1: u64 = 0x2_2908_0142;
/// From L3, another core complex, and memory.
const LOADS_THAT_MISS: [u64; 3] = [0x6_2908_0842, 0x836_2980_8042, 0x1a_2908_1042];

/// 40% of ops access memory, and a quarter of those miss.
fn sample(rng: &mut Rng, code: u64, cpu: u64, time: u64) -> Vec<u8> {
    let place = rng.u64(..ADDRESSES / THREADS) * THREADS + cpu;
    let (address, weight, source) = match rng.u8(..10) {
        0 => (
            DATA + place * 64,
            rng.u64(50..900),
            LOADS_THAT_MISS[rng.usize(..3)],
        ),
        1 | 2 => (DATA + place * 64, 0, LOAD_FROM_L1),
        3 => (DATA + place * 64, 0, STORE_IN_L1),
        _ => (0, 0, NO_ACCESS),
    };
    let (ip, task) = (code + place % 4096 * 4, pair(PID, PID + cpu));
    record(
        9,
        USER | EXACT,
        &words(&[ip, task, time, address, cpu, 65536, weight, source]),
    )
}

fn side_band(kind: u64, tid: u64, fields: &[u64], text: &str) -> Vec<u8> {
    let task = [pair(PID, tid)];
    let sample_id = [words(&task), words(&[0, 0])].concat();
    record(
        kind,
        USER,
        &[words(&task), words(fields), padded(text), sample_id].concat(),
    )
}

/// The start, length and offset of this program's code, and its path.
fn own_code() -> Result<([u64; 3], String), Box<dyn Error>> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let line = maps
        .lines()
        .find(|line| line.contains(" r-xp "))
        .ok_or("no code")?;
    let fields = Vec::from_iter(line.split(['-', ' ']));
    let [start, end, offset] = [0, 1, 4].map(|index| u64::from_str_radix(fields[index], 16));
    let (start, path) = (start?, std::env::current_exe()?);
    Ok((
        [start, end? - start, offset?],
        path.to_string_lossy().into(),
    ))
}

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: synthetic_perf_mem SAMPLES";
    let samples: u64 = std::env::args().nth(1).ok_or(usage)?.parse()?;
    let (code, path) = own_code()?;
    let heap = [DATA, ADDRESSES * 64, 0, 0, 0, 0, pair(3, 2)];
    let mut data = side_band(
        10,
        PID,
        &[&code[..], &[0, 0, 0, pair(5, 2)]].concat(),
        &path,
    );
    data.extend(side_band(10, PID, &heap, "//anon"));
    // perf warns if it does not know where the kernel is.
    let kernel = words(&[u32::MAX.into(), KERNEL, 1 << 24, KERNEL]);
    let name = padded("[kernel.kallsyms]_text");
    data.extend(record(1, 1, &[kernel, name, words(&[0; 3])].concat()));
    for tid in PID..PID + THREADS {
        data.extend(side_band(3, tid, &[], "worker"));
    }
    let mut rng = Rng::with_seed(1);
    for index in 0..samples {
        let (ring, place_in_ring) = (index / SAMPLES_IN_RING, index % SAMPLES_IN_RING);
        let (round, cpu) = (ring / THREADS, ring % THREADS);
        let time = 1_000_000 + (round * SAMPLES_IN_RING + place_in_ring) * 20_000 + cpu;
        data.extend(sample(&mut rng, code[0] + code[1] / 2, cpu, time));
        if (index + 1) % (THREADS * SAMPLES_IN_RING) == 0 {
            data.extend(record(68, 0, &[]));
        }
    }
    let event = PerfEvent {
        name: "ibs_op//",
        pmu: 11,
        period: 65536,
        sample_type: IP | TID | TIME | ADDR | CPU | PERIOD | WEIGHT_STRUCT | DATA_SRC,
        ..PerfEvent::default()
    };
    let file = PerfFile {
        cpuid: "AuthenticAMD,25,17,1",
        pmus: vec![(11, "ibs_op")],
        events: vec![event],
        data,
        ..PerfFile::default()
    };
    Ok(std::io::stdout().write_all(&file.to_file())?)
}
