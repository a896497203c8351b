// SPDX-License-Identifier: MIT OR GPL-2.0

//! Call stacks: their bytes, their place beside the samples, and perf's form of them.

use crate::{chunk, open, read, trace_of};
use ibs_core::abi::ibs_fetch;
use ibs_trace::{BatchBuffer, CallGraph, Engine, Header, Item, Options, PerfStack, Stack};
use ibs_trace::{StackEnd, StackParts, Warning, Writer};

const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// Each sample's address, and its stack's bytes.
fn stacks_of(trace: &[u8]) -> Vec<(u64, Option<Vec<u8>>)> {
    let (mut reader, mut all) = (open(trace, &Options::default()).unwrap(), Vec::new());
    while let Some(item) = reader.next_item().unwrap() {
        if let Item::Batch(batch) = item {
            assert_eq!(batch.stacks().len(), batch.samples().len());
            let stacks = (batch.stacks()).map(|stack| stack.map(|stack| stack.as_bytes().into()));
            all.extend(batch.samples().map(|sample| sample.ip.unwrap()).zip(stacks));
        }
    }
    all
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn fetch(ip: u64) -> [u8; 64] {
    bytes_of(&[0, 0, ip, 0, 0, 0, 0, 0]).try_into().unwrap()
}

/// A stack as `ibs.h` describes it, and not as the library writes it.
fn described(ip: u64) -> Vec<u8> {
    let header = [64, 0, 0, 0, 1, 0, 2, 0, 0xc0, 0, 4, 0, 1, 0, 3, 1];
    let rest = [KERNEL, ip, 0x2000, 0x7010, 0x7000, 0x0403_0201];
    [&header[..], &bytes_of(&rest)].concat()
}

/// The chunk of stacks and the batch, for samples at `ips`.
fn chunks(ips: &[u64]) -> [Vec<u8>; 2] {
    let records: Vec<u8> = ips.iter().flat_map(|&ip| fetch(ip)).collect();
    let mut stacks = crc32fast::hash(&records).to_le_bytes().to_vec();
    stacks.extend(ips.iter().flat_map(|&ip| described(ip)));
    [chunk(8, 0, &stacks), chunk(3, 64, &records)]
}

#[test]
fn a_stack_has_the_layout_of_the_header() {
    let bytes = described(0x1000);
    let stack = Stack::from_bytes(&bytes).unwrap();
    assert!(stack.kernel_frames().eq([KERNEL]) && stack.user_frames().eq([0x1000, 0x2000]));
    assert_eq!(stack.interrupted_ip(), Some(KERNEL));
    assert_eq!(
        (stack.kernel_end(), stack.user_end()),
        (StackEnd::Broken, StackEnd::TooDeep)
    );
    let registers = [0, Stack::BP, Stack::SP, 8, 16, 64].map(|number| stack.register(number));
    assert_eq!(
        registers,
        [None, Some(0x7010), Some(0x7000), None, None, None]
    );
    assert_eq!((stack.copy(), stack.is_32_bit()), (&[1, 2, 3, 4][..], true));

    let (mut parts, mut built) = (StackParts::default(), Vec::new());
    (parts.kernel_frames, parts.user_frames) = (&[KERNEL], &[0x1000, 0x2000]);
    (parts.kernel_end, parts.user_end) = (StackEnd::Broken, StackEnd::TooDeep);
    (parts.registers[Stack::BP], parts.registers[Stack::SP]) = (Some(0x7010), Some(0x7000));
    (parts.copy, parts.is_32_bit) = (&[1, 2, 3, 4], true);
    parts.encode(&mut built);
    assert_eq!(built, bytes);
}

#[test]
fn a_stack_whose_parts_do_not_fit_is_refused() {
    let whole = described(1);
    assert!((0..whole.len()).all(|length| Stack::from_bytes(&whole[..length]).is_none()));
    for (offset, value) in [
        (0, 8),
        (0, 56),
        (4, 2),
        (6, 3),
        (8, 0xc1),
        (10, 9),
        (11, 0xff),
    ] {
        let mut bytes = whole.clone();
        bytes[offset] = value;
        assert_eq!(Stack::from_bytes(&bytes), None, "byte {offset}");
    }
}

#[test]
fn the_writer_puts_stacks_in_a_chunk_before_their_batch() {
    let mut batch = BatchBuffer::new(Engine::Fetch);
    for ip in [1, 2] {
        batch.push_with_stack(&fetch(ip), Stack::from_bytes(&described(ip)).unwrap());
    }
    let mut writer = Writer::new(Vec::new(), &Header::default()).unwrap();
    writer.write_sealed(batch.seal()).unwrap();
    assert!(writer.into_inner().ends_with(&chunks(&[1, 2]).concat()));
}

#[test]
fn a_stack_that_recurs_is_stored_as_its_first_frame() {
    let variant = |ip, offset: usize| {
        let mut stack = described(ip);
        stack[offset] ^= 1;
        stack
    };
    // The first frame, then the last word and the header, and the first frame of another stack.
    let stacks = [
        described(1),
        described(2),
        variant(1, 16),
        variant(1, 56),
        variant(1, 14),
        variant(2, 17),
    ];
    let mut batch = BatchBuffer::new(Engine::Fetch);
    let mut writer = Writer::new(Vec::new(), &Header::default()).unwrap();
    for _ in 0..2 {
        batch.extend([fetch(1); 6].iter());
        batch.extend_stacks(stacks.iter().map(Vec::as_slice));
        writer.write_sealed(batch.seal()).unwrap();
        batch.clear();
    }
    let trace = writer.into_inner();
    let read_back: Vec<_> = stacks_of(&trace)
        .into_iter()
        .filter_map(|(_, stack)| stack)
        .collect();
    assert_eq!(read_back, [stacks.clone(), stacks].concat());
    for repeat in [[4 << 32, KERNEL ^ 1], [68 << 32, KERNEL ^ 0x100]] {
        assert_eq!(
            trace
                .windows(16)
                .filter(|&bytes| bytes == bytes_of(&repeat))
                .count(),
            2
        );
    }
}

#[test]
fn a_repeat_of_no_stack_gives_none() {
    let records = [fetch(1), fetch(2)].concat();
    for offset in [0, 5, 68, 1 << 20, u32::MAX.into()] {
        let checksum = crc32fast::hash(&records).to_le_bytes();
        let stacks = [&checksum[..], &described(1), &bytes_of(&[offset << 32, 7])].concat();
        let trace = trace_of(&[
            chunk(1, 0, b"{}"),
            chunk(8, 0, &stacks),
            chunk(3, 64, &records),
        ]);
        assert_eq!(
            stacks_of(&trace),
            [(1, Some(described(1))), (2, None)],
            "{offset}"
        );
    }
}

#[test]
fn the_drivers_bytes_go_to_the_last_records() {
    let mut batch = BatchBuffer::new(Engine::Fetch);
    batch.extend([fetch(1), fetch(2), fetch(3)].iter());
    batch.extend_stacks([described(2), described(3)].iter().map(Vec::as_slice));
    let mut writer = Writer::new(Vec::new(), &Header::default()).unwrap();
    writer.write_sealed(batch.seal()).unwrap();
    let expected = [(1, None), (2, Some(described(2))), (3, Some(described(3)))];
    assert_eq!(stacks_of(&writer.into_inner()), expected);
}

#[test]
fn samples_with_and_without_stacks_can_be_mixed() {
    let mut header = Header::default();
    header.call_graph = Some(CallGraph::dwarf(512));
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    let mut batch = BatchBuffer::new(Engine::Fetch);
    batch.extend([&fetch(1)].into_iter());
    batch.push_with_stack(&fetch(2), Stack::from_bytes(&described(2)).unwrap());
    batch.extend([&fetch(3)].into_iter());
    writer.write_sealed(batch.seal()).unwrap();
    batch.clear();
    batch.extend([&fetch(4)].into_iter());
    writer.write_sealed(batch.seal()).unwrap();

    let trace = writer.into_inner();
    assert_eq!(
        stacks_of(&trace),
        [(1, None), (2, Some(described(2))), (3, None), (4, None)]
    );
    assert_eq!(read(&trace).header, header);
}

#[test]
fn more_stacks_than_fit_a_chunk_are_written_whole() {
    let copy = vec![7; 60_000];
    let mut parts = StackParts::default();
    parts.copy = &copy;
    let record = ibs_fetch {
        fetch_lin_ad: 1,
        ..Default::default()
    };
    let mut writer = Writer::new(Vec::new(), &Header::default()).unwrap();
    writer
        .write_with_stacks(&vec![(record, parts); 300])
        .unwrap();
    let stacks = stacks_of(&writer.into_inner());
    assert_eq!(stacks.len(), 300);
    assert!(stacks
        .iter()
        .all(|(_, stack)| stack.as_ref().unwrap().ends_with(&copy)));
}

#[test]
fn damage_never_gives_a_sample_the_stack_of_another() {
    let header = chunk(1, 0, b"{}");
    let ([first_stacks, _], [_, second]) = (chunks(&[1, 2]), chunks(&[3, 4]));
    let spliced = trace_of(&[header.clone(), first_stacks, second]);
    assert_eq!(stacks_of(&spliced), [(3, None), (4, None)]);

    let whole = trace_of(&[
        header.clone(),
        chunks(&[1, 2]).concat(),
        chunks(&[3, 4]).concat(),
    ]);
    assert_eq!(read(&whole).warnings, [Warning::Unfinished]);
    for offset in trace_of(&[header]).len()..whole.len() {
        let mut damaged = whole.clone();
        damaged[offset] ^= 0x10;
        let stacks = stacks_of(&damaged);
        let kept = stacks.iter().filter(|(_, stack)| stack.is_some()).count();
        assert_eq!(kept, 2, "byte {offset}");
        for (ip, stack) in stacks {
            assert!(stack.is_none_or(|stack| stack == described(ip)));
        }
        for (ip, stack) in stacks_of(&whole[..offset]) {
            assert_eq!(stack, Some(described(ip)));
        }
    }
}

#[test]
fn perfs_callchain_is_split_at_its_markers() {
    let callchain = [-128i64 as u64, KERNEL, KERNEL + 1, -512i64 as u64, 0x1000];
    let (mut perf, mut bytes) = (PerfStack::default(), Vec::new());
    perf.callchain = &callchain;
    for (limit, end) in [(0, StackEnd::Unknown), (3, StackEnd::TooDeep)] {
        perf.max_frames = limit;
        bytes.clear();
        perf.encode(&mut bytes);
        let stack = Stack::from_bytes(&bytes).unwrap();
        assert!(stack.kernel_frames().eq([KERNEL, KERNEL + 1]) && stack.user_frames().eq([0x1000]));
        assert_eq!(
            (stack.kernel_end(), stack.user_end()),
            (StackEnd::Unknown, end)
        );
    }
}

#[test]
fn perfs_registers_get_dwarfs_numbers() {
    // What `perf record --call-graph dwarf` asks for: all but DS, ES, FS and GS.
    let values: Vec<u64> = (0..12).chain(16..24).collect();
    let (mut perf, mut bytes) = (PerfStack::default(), Vec::new());
    (perf.abi, perf.register_mask, perf.registers, perf.copy) = (2, 0xff_0fff, &values, &[9; 8]);
    perf.encode(&mut bytes);
    let stack = Stack::from_bytes(&bytes).unwrap();
    let registers: Vec<_> = (0..16)
        .filter_map(|number| stack.register(number))
        .collect();
    assert_eq!(
        registers,
        [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23]
    );
    assert!(stack.user_frames().eq([8]) && !stack.is_32_bit());
    assert_eq!(
        (stack.user_end(), stack.copy()),
        (StackEnd::NotWalked, &[9; 8][..])
    );
}
