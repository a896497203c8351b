// SPDX-License-Identifier: MIT OR GPL-2.0

//! The files of `ibs_monitor`, the toolkit's and the fork's.

use crate::{assert_refused, read, read_with};
use ibs_trace::{Engine, Options, Record, Sample, Source, Warning};

pub const OP: &[u8] = include_bytes!("../data/toolkit/zen2-op.dat");
pub const FETCH: &[u8] = include_bytes!("../data/toolkit/zen2-fetch.dat");
const OP_HEADER: usize = OP.len() - 120 * 104;

/// The same samples as the fork would have written them, its padding not cleared.
pub fn fork() -> Vec<u8> {
    let mut file = OP[..OP_HEADER].to_vec();
    for (n, record) in (1..).zip(OP[OP_HEADER..].chunks(104)) {
        file.extend(record);
        file.extend([3 * n, 2 * n, n, -1].map(i32::to_le_bytes).concat());
    }
    file
}

fn edited(from: &str, to: &str) -> Vec<u8> {
    let text = std::str::from_utf8(&OP[..OP_HEADER]).unwrap();
    assert!(text.contains(from));
    [text.replace(from, to).as_bytes(), &OP[OP_HEADER..]].concat()
}

fn sized(bytes: usize) -> Options {
    let mut options = Options::default();
    options.record_size = Some(bytes);
    options
}

#[test]
fn the_header_is_carried_over() {
    let all = read(OP);
    let (header, cpu) = (&all.header, &all.header.processor);
    assert_eq!(
        (cpu.family, cpu.model, &*cpu.name),
        (0x17, 0x31, "AMD EPYC")
    );
    assert_eq!(
        (&*header.host.name, &*header.host.kernel_release),
        ("example", "7.3.8")
    );
    assert_eq!(header.command, ["true"]);
    assert_eq!(header.stream(Engine::Op).unwrap().period, 41_121_920);
    let Sample {
        tsc,
        cpu,
        ip,
        source,
        latency,
        ..
    } = all.samples[0];
    assert_eq!(
        (tsc, cpu, ip),
        (Some(1_000_000_002_199), Some(54), Some(0x55d0_00c9_6d44))
    );
    assert_eq!((source, latency), (Some(Source::Io), Some(15306)));
    assert_eq!(
        read(FETCH).header.stream(Engine::Fetch).unwrap().period,
        658_624
    );
}

#[test]
fn features_that_the_header_lacks_follow_from_the_generation() {
    for (family, model, capabilities) in [
        (0x19, 0x01, 0x1e7),
        (0x19, 0x21, 0x1e7),
        (0x19, 0x11, 0x9e7),
        (0x19, 0x61, 0x9e7),
        (0x1a, 0x02, 0x809e7),
        (0x1a, 0x50, 0x909e7),
    ] {
        let lines = format!("{family:#x}\nAMD Processor Model: {model:#x}");
        let all = read(&edited("0x17\nAMD Processor Model: 0x31", &lines));
        assert_eq!(all.header.processor.capabilities, capabilities, "{lines}");
    }
}

#[test]
fn the_record_size_is_told_by_content_wherever_the_file_ends() {
    let samples = read(OP).samples;
    for (file, size) in [(OP.to_vec(), 104), (fork(), 120)] {
        // 1560 bytes are a whole number of records of either size.
        for length in (0..104).chain(120..1700).chain([120 * size]) {
            let part = read(&file[..OP_HEADER + length]);
            assert_eq!(part.samples, samples[..length / size], "{length} of {size}");
            let has = |warning| part.warnings.contains(&warning);
            assert_eq!(has(Warning::ForkRecords), size == 120 && length >= size);
            assert_eq!(
                has(Warning::Truncated((OP_HEADER + length) as u64)),
                length % size != 0
            );
        }
    }
    assert!(matches!(read(&fork()).records[4], Record::Op(op) if op.mem_access_sample == 10));
    assert!(matches!(read(OP).records[4], Record::Op(op) if op.micro_op_sample == 0));
}

#[test]
fn content_that_fits_both_sizes_or_neither_is_not_guessed_at() {
    let valid_bit_everywhere = (1_u64 << 18).to_le_bytes();
    let mut both = valid_bit_everywhere.repeat(60);
    for size in [104, 120] {
        both.chunks_exact_mut(size)
            .for_each(|record| record[96..104].fill(0));
    }
    for (records, cause) in [
        (both, "both 104 and 120"),
        (vec![0xff; 480], "neither 104 nor 120"),
    ] {
        let file = [&OP[..OP_HEADER], &records].concat();
        assert_refused(&file, &Options::default(), cause);
        assert_eq!(read_with(&file, &sized(120)).unwrap().records.len(), 4);
    }
}

#[test]
fn a_given_record_size_is_obeyed_and_checked() {
    assert_eq!(read_with(&fork(), &sized(120)).unwrap().warnings, []);
    assert_eq!(
        read_with(OP, &sized(120)).unwrap().warnings,
        [Warning::Implausible(120)]
    );
    assert_eq!(read_with(FETCH, &sized(120)).unwrap(), read(FETCH));
    assert_refused(OP, &sized(0), "104 or 120");
    assert_refused(OP, &sized(usize::MAX), "104 or 120");
    assert_refused(
        crate::native::GOLDEN,
        &sized(120),
        "only an ibs_monitor file",
    );
}

#[test]
fn harmless_changes_to_the_header_change_no_sample() {
    let long = format!("true {}", "argument ".repeat(20_000));
    for (from, to) in [
        ("Memory Size", "A new key: 1\n\nno colon\nMemory Size"),
        ("Family: 0x17", "Family :\t0X17 "),
        ("true", &long),
        (
            "true",
            "sh -c x\nAMD Processor Family: 0x10\nIBS Op Structure Version: 9\nBrnTrgt: 0",
        ),
        (
            "true",
            "echo\n=============================================\n",
        ),
    ] {
        assert_eq!(
            read(&edited(from, to)).samples,
            read(OP).samples,
            "{to:.40}"
        );
    }
}

#[test]
fn a_bad_header_has_its_cause_named() {
    for (from, to, cause) in [
        ("\n", "\r\n", "saved as text"),
        ("IBS Op Sample", "\u{feff}IBS Op Sample", "saved as text"),
        ("Version: 1", "Version: 2", "version 2, which is newer"),
        ("Version: 1", "Version: 12", "version 12, which is newer"),
        ("Family: 0x17", "Family: 17", "Family is \"17\""),
        ("Family: 0x17", "Family: 0x6", "has no IBS"),
        ("Model: 0x31", "Model: 0xffffffffffff", "Model is"),
        (
            "AMD Processor Model: 0x31\n",
            "",
            "no line \"AMD Processor Model\"",
        ),
        ("BrnTrgt: 1", "BrnTrgt: \x1b", "BrnTrgt is \"\\u{1b}\""),
        ("=\n", "\n", "45 '='"),
    ] {
        assert_refused(&edited(from, to), &Options::default(), cause);
    }
    for length in 1..OP_HEADER {
        assert_refused(&OP[..length], &Options::default(), "truncated");
    }
}

#[test]
fn what_no_driver_wrote_is_skipped_with_a_warning() {
    let records = OP[OP_HEADER..].repeat(6);
    let sound = [&OP[..OP_HEADER], &records].concat();
    let all = read(&[&sound[..], &[0xff; 208], &records, &[0; 312]].concat());
    assert_eq!(all.samples.len(), 12 * 120);
    let damaged = Warning::Damaged {
        offset: sound.len() as u64,
        bytes: 208,
    };
    assert_eq!(all.warnings, [damaged, Warning::BlankRecords(3)]);
}
