// SPDX-License-Identifier: MIT OR GPL-2.0

//! Files that have been joined, as by `cat`, give all their samples or are refused.

use crate::compressed::rounds;
use crate::toolkit::{fork, FETCH, OP};
use crate::{assert_refused, native, perf_data, read};
use ibs_trace::{Engine, Options, Warning};

#[test]
fn ibs_monitor_files_give_all_their_samples() {
    let (header, records) = OP.split_at(OP.len() - 120 * 104);
    let (long, fork) = ([header, &records.repeat(100)].concat(), fork());
    for files in [
        &[OP, OP][..],
        &[&long, &long],
        &[header, OP, header, header, OP],
        &[FETCH, OP, FETCH],
        &[OP, &fork, OP],
    ] {
        let (joined, apart) = (read(&files.concat()), files.iter().map(|file| read(file)));
        let samples = apart.clone().flat_map(|file| file.samples);
        assert!(samples.eq(joined.samples));
        assert!(apart.flat_map(|file| file.warnings).eq(joined.warnings));
    }
    let streams = read(&[OP, FETCH, OP].concat()).header.streams;
    let engines = streams.iter().map(|stream| stream.engine);
    assert!(engines.eq([Engine::Op, Engine::Fetch]));
}

#[test]
fn the_first_of_them_can_end_inside_a_record() {
    let whole = read(OP).records;
    for cut in 1..104 {
        let first = &OP[..OP.len() - cut];
        let joined = read(&[first, OP].concat());
        assert!(joined.records == [&whole[..119], &whole].concat(), "{cut}");
        assert_eq!(joined.warnings, [Warning::Truncated(first.len() as u64)]);
    }
}

#[test]
fn files_that_cannot_be_read_as_one_are_refused() {
    let other_cpu = include_bytes!("../data/toolkit/k10-op.dat");
    let perf = perf_data::ibs().to_file();
    for (first, second, why) in [
        (OP, &other_cpu[..], "it is from another model of CPU"),
        (OP, &OP[..200], "it cannot be read"),
        (native::GOLDEN, &rounds(true), "a trace holds one recording"),
        (&perf, &perf, "a perf.data holds one recording"),
    ] {
        let cause = format!("another file starts at byte {}, and {why}", first.len());
        assert_refused(&[first, second].concat(), &Options::default(), &cause);
    }
}
