// SPDX-License-Identifier: MIT OR GPL-2.0

//! Single records of perf events, laid out as `include/uapi/linux/perf_event.h` describes them.

use crate::perf_file::*;
use crate::{open, read};
use fastrand::Rng;
use ibs_core::cpu::Cpu;
use ibs_trace::perf::{sample_type::*, Attr, Decoded, Decoder, PerfSample};
use ibs_trace::{Engine, Event, Header, Item, PerfRecord, Record, Sample, Source, Tlb, Writer};

fn attr(sample_type: u64) -> Attr {
    let mut attr = Attr::default();
    attr.sample_type = sample_type;
    attr.sample_id_all = true;
    attr
}

fn sample(attr: Attr, engine: Engine, bytes: &[u8]) -> PerfSample<'_> {
    match Decoder::new(attr, engine).decode(bytes) {
        Ok(Decoded::Sample(sample)) => sample,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_sample_with_every_field() {
    let mut attr = attr((WEIGHT_STRUCT * 2 - 1) & !WEIGHT);
    attr.read_format = 0x1f;
    attr.branch_sample_type = 1 << 17 | 1 << 19;
    attr.sample_regs_user = 1 << 6 | 1 << 8;
    attr.sample_regs_intr = 1;
    let body: [&[u64]; 11] = [
        &[99, 0x401000, pair(7, 8), 1000, 0x5000, 99, 99, 3, 64],
        // A group of two counters, each with its id and losses.
        &[2, 99, 99, 99, 99, 99, 99, 99, 99],
        &[5, KERNEL_MARK, 0xffff_8000_0000_0010, USER_MARK, 0x11, 0x22],
        &[pair(4, 0x0403_0201)],
        &[1, 99, 99, 99, 99, 99],
        // Two registers, and one vector register of two words.
        &[2 | 4, 0x66, 0x88, 1, 2, 0, 0, 99, 99],
        &[16, u64::from_le_bytes(*b"on stack"), 99, 8],
        &[pair(225, 300), 0x42, 6],
        &[2, 99],
        &[0x9000, 99, 4096, 2 << 20],
        &[8, 99],
    ];
    let bytes = record(9, USER | EXACT, &words(&body.concat()));
    let all = sample(attr, Engine::Perf, &bytes);
    let f = all.fields;
    assert_eq!((f.pid, f.tid, f.cpu, f.kern_mode), (7, 8, 3, 0));
    assert_eq!(
        (f.ip, f.tsc, f.addr, f.period),
        (0x401000, 1000, 0x5000, 64)
    );
    assert_eq!((f.data_src, f.transaction, f.phys_addr), (0x42, 6, 0x9000));
    assert_eq!((f.data_page_size, f.code_page_size), (4096, 2 << 20));
    assert!(all.kernel_frames().eq([0xffff_8000_0000_0010]));
    assert!(all.user_frames().eq([0x11, 0x22]));
    assert_eq!(
        (all.raw, all.user_stack),
        (&[1, 2, 3, 4][..], &b"on stack"[..])
    );
    let registers = [6, 7, 8].map(|number| all.user_registers.get(number));
    assert_eq!(registers, [Some(0x66), None, Some(0x88)]);

    let mut writer = Writer::new(Vec::new(), &Header::default()).unwrap();
    writer.write_records(&[f]).unwrap();
    let stored = read(&writer.into_inner());
    assert_eq!(stored.records, [all.record()]);
    let decoded = stored.samples[0];
    assert_eq!((decoded.engine, decoded.latency), (Engine::Perf, Some(225)));

    // Only the AUX data, which nothing reads, may be missing.
    for length in 0..bytes.len() - 8 - 16 {
        let short = record(9, USER, &bytes[8..8 + length]);
        assert!(Decoder::new(attr, Engine::Perf).decode(&short).is_err());
    }
}

#[test]
fn the_capabilities_say_which_ibs_registers_follow() {
    let convert = |engine, capabilities, count: u64| {
        let head = [pair(7, 8), pair(4 + 8 * count, capabilities)];
        let body = Vec::from_iter(head.into_iter().chain(1..=count));
        sample(attr(TID | RAW), engine, &record(9, USER, &words(&body))).record()
    };
    for (capabilities, count, expected) in [
        (0x01f, 7, (0, 0)),
        (0x03f, 8, (8, 0)),
        (0x41f, 8, (0, 8)),
        (0x43f, 9, (8, 9)),
    ] {
        let Record::Op(op) = convert(Engine::Op, capabilities, count) else {
            panic!();
        };
        assert_eq!((op.op_ctl, op.op_rip, op.dc_phys_ad, op.tid), (1, 2, 7, 8));
        assert_eq!((op.br_target, op.op_data4), expected);
    }
    let Record::Fetch(fetch) = convert(Engine::Fetch, CAPABILITIES, 4) else {
        panic!();
    };
    assert_eq!((fetch.fetch_lin_ad, fetch.fetch_ctl_extd), (2, 4));
    assert_eq!(convert(Engine::Op, CAPABILITIES, 3).engine(), Engine::Perf);
}

#[test]
fn pebs_gives_the_drivers_record() {
    let mut attr = attr(IP | ADDR | WEIGHT_STRUCT | DATA_SRC | REGS_INTR);
    attr.sample_regs_intr = 0xff_0fff;
    let head = [0x401000, 0x5000, pair(96, 120), 0x42, 2];
    let body = Vec::from_iter(head.into_iter().chain(0x200..0x214));
    let bytes = record(9, USER | EXACT, &words(&body));
    let Record::Pebs(pebs) = sample(attr, Engine::Pebs, &bytes).record() else {
        panic!();
    };
    assert_eq!((pebs.valid, pebs.latency, pebs.flags), (0x3f, 96, 0x201));
    let [ax, .., sp, r8, _, _, _, _, _, _, r15] = pebs.registers;
    assert_eq!([ax, sp, r8, r15], [0x200, 0x207, 0x20c, 0x213]);
}

#[test]
fn data_sources_of_old_and_new_kernels() {
    use Source::*;
    let load = |level: u64| 2 | (level | 2) << 5;
    let (any_cache, remote) = (0xb << 33, 1 << 37);
    let decode = |engine, word| {
        let bytes = record(9, USER | EXACT, &words(&[0x401000, word]));
        let fields = sample(attr(IP | DATA_SRC), engine, &bytes).fields;
        let sample = Sample::new(&Cpu::new(0x19, 0x11, 0xbff), &Record::Perf(fields));
        assert_eq!(sample.engine, engine);
        sample
    };
    for (engine, word, source) in [
        (Engine::Pebs, load(0x80), Some(LocalDram)),
        (Engine::Pebs, load(0x100), Some(RemoteDram)),
        (Engine::Pebs, load(0x400), Some(RemoteCache)),
        (Engine::Pebs, load(0x10), Some(L1)),
        (Engine::Op, load(0x10), None),
        (Engine::Op, load(0x40) | 0xf << 33, Some(L3)),
        (Engine::Op, load(0x400) | 0xf << 33, Some(PeerCache)),
        (
            Engine::Op,
            load(0x400) | any_cache | remote | 1 << 43,
            Some(PeerCache),
        ),
        (
            Engine::Op,
            load(0x800) | any_cache | remote | 2 << 43,
            Some(RemoteCache),
        ),
    ] {
        assert_eq!(decode(engine, word).source, source, "{engine:?} {word:#x}");
    }
    assert_eq!(
        decode(Engine::Op, load(0x440) | any_cache).may_be_l3,
        Some(true)
    );
    assert_eq!(
        decode(Engine::Op, load(8) | 0x12 << 26).tlb,
        Some(Tlb::L2Hit)
    );
    assert_eq!(
        decode(Engine::Pebs, load(8) | 0x1a << 26).tlb,
        Some(Tlb::L1Hit)
    );
    let store_that_left_the_core = decode(Engine::Op, 4 | 1 << 5 | 0xf << 33);
    assert_eq!(store_that_left_the_core.l2_miss, Some(true));
}

#[test]
fn side_band_records() {
    let decoder = Decoder::new(attr(IP | TID | TIME | ID | CPU), Engine::Perf);
    let id = words(&[pair(7, 8), 1000, 99, 3]);
    let with_id = |kind, misc, head: &[u64], text| {
        record(
            kind,
            misc,
            &[words(head), padded(text), id.clone()].concat(),
        )
    };
    let mapping = |misc, file: [u64; 3], protection, path| {
        let head = [
            &[pair(7, 8), 0x1000, 0x2000, 0x40][..],
            &file,
            &[protection],
        ]
        .concat();
        match decoder.decode(&with_id(10, misc, &head, path)) {
            Ok(Decoded::Event(Event::Mapping(mapping))) => mapping,
            other => panic!("{other:?}"),
        }
    };
    let m = mapping(USER, [pair(259, 300), 12, 0], pair(3, 1), "/dev/shm/a");
    assert_eq!(
        (m.tsc, m.pid, m.start, m.end, m.offset),
        (1000, 7, 0x1000, 0x3000, 0x40)
    );
    assert_eq!((m.executable, m.writable, m.shared), (false, true, true));
    assert_eq!(
        (m.path.to_str(), m.device, m.inode),
        (Some("/dev/shm/a"), 0x11032c, 12)
    );
    let m = mapping(
        USER | 1 << 14,
        [pair(2, 0xcdab), 0, 0],
        pair(5, 2),
        "/bin/a",
    );
    assert_eq!((m.executable, m.build_id), (true, vec![0xab, 0xcd]));
    assert_eq!(
        mapping(USER, [0; 3], pair(3, 2), "//anon").path.to_str(),
        Some("")
    );

    let bytes = with_id(3, 1 << 13, &[pair(7, 7)], "sleep");
    let Ok(Decoded::Exec(exec, name)) = decoder.decode(&bytes) else {
        panic!();
    };
    assert_eq!((exec.tsc, exec.pid, &*name.name), (1000, 7, "sleep"));

    let fork = |misc| with_id(7, misc, &[pair(9, 7), pair(9, 8), 1001], "");
    let bytes = fork(0);
    let Ok(Decoded::Event(Event::Fork(f))) = decoder.decode(&bytes) else {
        panic!();
    };
    assert_eq!((f.tsc, f.pid, f.tid, f.parent), (1001, 9, 9, 7));
    assert!(matches!(decoder.decode(&fork(1 << 13)), Ok(Decoded::Other)));

    let lost = with_id(2, 0, &[99, 41], "");
    assert!(matches!(
        decoder.decode(&lost),
        Ok(Decoded::Lost {
            count: 41,
            cpu: Some(3)
        })
    ));
}

#[test]
fn a_batch_decodes_as_its_records_do() {
    let (mut rng, header) = (Rng::with_seed(2), Header::default());
    let sources = Vec::from_iter((0..200).map(|_| rng.u64(..)));
    let records = Vec::from_iter((0..4000).map(|_| {
        let mut record = PerfRecord::default();
        (record.data_src, record.flags) = (sources[rng.usize(..200)], rng.u32(..16));
        [record.ip, record.addr, record.weight, record.transaction] =
            [(); 4].map(|()| rng.u64(..3));
        record
    }));
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    writer.write_records(&records).unwrap();
    let mut reader = open(&writer.into_inner(), &Default::default()).unwrap();
    let Some(Item::Batch(batch)) = reader.next_item().unwrap() else {
        panic!();
    };
    let mut visited = Vec::new();
    batch.for_each_sample(|&sample| visited.push(sample));
    assert_eq!(visited, Vec::from_iter(batch.samples()));
}
