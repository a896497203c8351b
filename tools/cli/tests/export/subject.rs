// SPDX-License-Identifier: MIT OR GPL-2.0

//! A made-up trace of a real binary, in which every sample has known names.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use ibs_core::abi::ibs_op;
use ibs_core::registers::OpData3;
use ibs_trace::{Account, CallGraph, End, Event, Header, HeapBinary, HeapBlock, HeapBlocks};
use ibs_trace::{HeapStack, KernelSymbol, KernelSymbols, Mapping, Name, StackEnd, StackParts};
use ibs_trace::{Stream, Writer};
use tempfile::TempDir;

pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/export/subject.c");
/// The name of a kernel function, which no output may let steer a spreadsheet or a terminal.
pub const HOSTILE: &str = "=cmd(\"a\",\x1b[2J\u{202e})";

const BASE: u64 = 0x40_0000;
const HEAP: u64 = 0x7000_0000;
const TEXT: u64 = 0xffff_ffff_8100_0000;

/// A struct that can gain members, with some of them set.
macro_rules! with {
    ($type:ident { $($member:ident: $value:expr),* }) => {{
        let mut made = $type::default();
        $(made.$member = $value;)*
        made
    }};
}

/// The samples are 1 ms apart, in this order:
///
/// | Count | Thread | CPU | Code | Data | Cycles |
/// |---|---|---|---|---|---|
/// | 2 | `main` | 0 | `lookup` | `root.key` | 100 |
/// | 3 | `worker` | 1 | `lookup` | the `key` of a block from `make` | 300 |
/// | 4 | `main` | 0 | `idle` | | |
/// | 5 | `worker` | 1 | `copy`, called by `read`, called by `entry` | the kernel's | 20 |
/// | 1 | `worker` | 1 | [`HOSTILE`], called by `entry` | | |
pub struct Subject(TempDir);

impl Subject {
    pub fn new() -> Self {
        let subject = Self(TempDir::new().unwrap());
        let script = "cc -O2 -g -no-pie -fcf-protection=none -Wl,--build-id=0xabcdef01 -o subject \"$0\"; nm subject";
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script, SOURCE]).current_dir(&subject.0);
        let symbols = String::from_utf8(output.output().unwrap().stdout).unwrap();
        subject.write(|name| {
            let line = symbols.lines().find(|line| line.get(19..) == Some(name));
            u64::from_str_radix(&line.unwrap()[..16], 16).unwrap()
        });
        subject
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn trace(&self) -> PathBuf {
        self.file("ibs.data")
    }

    fn write(&self, address: impl Fn(&str) -> u64) {
        let mut header = Header::default();
        let cpu = &mut header.processor;
        (cpu.family, cpu.model, cpu.capabilities) = (0x19, 0x11, 0xbff);
        header.streams.push(Stream::default());
        header.clock.tsc_khz = 1;
        header.call_graph = Some(CallGraph::frame_pointers());
        header.host.nodes = [(0, vec![0]), (3, vec![1])].into();
        let mut writer = Writer::compressed(File::create(self.trace()).unwrap(), &header).unwrap();

        let [entry, read, copy, hostile] = [0, 1, 2, 3].map(|index| TEXT + 0x100 * index + 0x20);
        let mut tsc = 0;
        for (count, cpu, ip, callers, data, cycles) in [
            (2, 0, address("lookup"), &[][..], address("root") + 8, 100),
            (3, 1, address("lookup"), &[], HEAP + 8, 300),
            (4, 0, address("idle"), &[], 0, 0),
            (5, 1, copy, &[copy, read, entry], 0xffff_8880_0000_0000, 20),
            (1, 1, hostile, &[hostile, entry], 0, 0),
        ] {
            let is_load = data != 0;
            let load = OpData3::new().with_ld_op(is_load).with_dc_miss(is_load);
            let load = load.with_lin_addr_valid(is_load).with_dc_miss_lat(cycles);
            let mut stack = StackParts::default();
            (stack.kernel_frames, stack.kernel_end) = (callers, StackEnd::Complete);
            stack.user_end = StackEnd::Complete;
            let samples = (0..count).map(|_| {
                tsc += 1;
                let record = ibs_op {
                    op_ctl: 0x100,
                    op_rip: ip,
                    op_data3: load.into(),
                    dc_lin_ad: data,
                    tsc,
                    pid: 100,
                    tid: 100 + cpu,
                    cpu,
                    ..Default::default()
                };
                (record, stack)
            });
            writer.write_with_stacks(&Vec::from_iter(samples)).unwrap();
        }
        // All names come after their samples.
        for event in self.events(address("make")) {
            writer.write_event(event).unwrap();
        }
    }

    fn events(&self, make: u64) -> [Event; 10] {
        let program = with!(Mapping {
            pid: 100,
            start: BASE,
            end: 2 * BASE,
            executable: true,
            path: self.file("subject"),
            build_id: vec![0xab, 0xcd, 0xef, 0x01]
        });
        let heap = with!(Mapping {
            pid: 100,
            start: HEAP,
            end: HEAP + 4096,
            path: "[heap]".into()
        });
        let block = with!(HeapBlock {
            pid: 100,
            stack: 1,
            start: HEAP,
            size: 16,
            last: 99
        });
        let names = ["entry", "read", "copy", HOSTILE].into_iter();
        let symbols = names.zip((TEXT..).step_by(0x100)).map(|(name, start)| {
            with!(KernelSymbol {
                name: name.into(),
                start: start,
                end: start + 0x100
            })
        });
        [
            with!(Name {
                pid: 100,
                tid: 100,
                name: "main".into()
            })
            .into(),
            with!(Name {
                pid: 100,
                tid: 101,
                name: "worker".into()
            })
            .into(),
            program.clone().into(),
            heap.into(),
            with!(HeapBinary {
                id: 1,
                mapping: program
            })
            .into(),
            with!(HeapStack {
                id: 1,
                frames: vec![(1, make + 1 - BASE)]
            })
            .into(),
            with!(HeapBlocks {
                blocks: vec![block]
            })
            .into(),
            with!(KernelSymbols {
                symbols: symbols.collect()
            })
            .into(),
            with!(Account {
                taken: 15,
                stored: 15
            })
            .into(),
            End::default().into(),
        ]
    }
}
