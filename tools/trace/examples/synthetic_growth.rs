// SPDX-License-Identifier: MIT OR GPL-2.0

//! Usage: synthetic_growth AXIS COUNT [BINARY] >TRACE
//!
//! Writes a made-up Zen 4 trace that has COUNT of one thing, for `tests/bench/tools/growth`.
//! The axis `types` needs a BINARY with COUNT functions, 16 bytes apart from its second page on.

use fastrand::Rng;
use ibs_core::abi::ibs_op;
use ibs_core::registers::{OpCtl, OpData2, OpData3};
use ibs_trace::{
    End, Engine, Event, Exec, Fork, Header, HeapBlock, HeapBlocks, HeapStack, KernelSymbol,
    KernelSymbols, Mapping, Name, Stream, Writer,
};
use std::error::Error;
use std::io::{self, BufWriter};

const PERIOD: u32 = 65536;
const PID: i32 = 4000;
const PAGE: u64 = 4096;
const CODE: u64 = 0x55d0_0000_0000;
const HEAP: u64 = 0x5600_0000_0000;
const TOP: u64 = 0x7f00_0000_0000;
const KERNEL: u64 = 0xffff_ffff_8100_0000;

/// The trace's structs cannot be written as literals outside their crate.
macro_rules! with {
    ($type:ident { $($member:ident: $value:expr),* }) => {{
        let mut made = $type::default();
        $(made.$member = $value;)*
        made
    }};
}

/// Each event and sample comes one tick after the last, in the process `pid`.
struct Trace {
    events: Vec<Event>,
    samples: Vec<ibs_op>,
    time: u64,
    pid: i32,
}

impl Trace {
    fn tick(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    fn map(&mut self, start: u64, size: u64, path: &str) {
        let mut mapping = with!(Mapping {
            tsc: self.tick(),
            pid: self.pid,
            path: path.into()
        });
        (mapping.start, mapping.end) = (start, start + size);
        (mapping.executable, mapping.writable) = (start == CODE, start != CODE);
        if path.starts_with('/') {
            mapping.build_id = vec![0xab; 20];
        }
        self.events.push(mapping.into());
    }

    fn name(&mut self, tid: i32, name: String) {
        let name = with!(Name {
            tsc: self.tick(),
            pid: self.pid,
            tid: tid,
            name: name
        });
        self.events.push(name.into());
    }

    fn fork(&mut self, parent: i32) {
        self.pid += 1;
        let fork = with!(Fork {
            tsc: self.tick(),
            pid: self.pid,
            tid: self.pid,
            parent: parent
        });
        self.events.push(fork.into());
    }

    fn libraries(&mut self, count: u64) {
        for n in 0..count {
            self.map(TOP + n * 8 * PAGE, 8 * PAGE, &format!("/no/lib{n}.so"));
        }
    }

    /// A load from memory.
    fn sample(&mut self, ip: u64, address: u64) -> &mut ibs_op {
        let load = OpData3::new()
            .with_ld_op(true)
            .with_mem_width(4)
            .with_lin_addr_valid(true);
        let miss = load
            .with_dc_miss(true)
            .with_l2_miss(true)
            .with_dc_miss_lat(300);
        let sample = ibs_op {
            op_ctl: OpCtl::new().with_period(PERIOD).with_val(true).into(),
            op_rip: ip,
            op_data2: OpData2::new().with_data_src_lo(3).into(),
            op_data3: miss.into(),
            dc_lin_ad: address,
            tsc: self.tick(),
            tid: self.pid,
            pid: self.pid,
            ..Default::default()
        };
        self.samples.push(sample);
        self.samples.last_mut().expect("it was just pushed")
    }

    /// Adds the `n`th thing of an axis.
    fn grow(&mut self, axis: &str, n: u64, rng: &mut Rng) -> Option<()> {
        let (mut ip, mut address) = (CODE, HEAP);
        match axis {
            // Each worker of a server maps one block. In `generations` it forks the next itself.
            "forks" | "generations" => {
                self.fork(if axis == "forks" { PID } else { self.pid });
                address = TOP - 64 * PAGE;
                self.map(address, 64 * PAGE, &format!("[anon:{}]", n % 2));
            }
            "programs" => {
                self.fork(PID);
                let exec = with!(Exec {
                    tsc: self.tick(),
                    pid: self.pid
                });
                self.events.push(exec.into());
                self.map(CODE, PAGE, "/no/program");
                self.libraries(29);
            }
            "mappings" => {
                address = TOP - (n + 1) * 4 * PAGE;
                self.map(address, 2 * PAGE, "");
            }
            // Files of any size take turns at the top of one hole.
            "mmaps" => {
                let size = rng.u64(1..=2048) * PAGE;
                self.map(TOP - size, size, &format!("/no/data/{n}"));
                address = TOP - PAGE;
            }
            "extensions" => {
                self.map(HEAP, (n + 1) * 33 * PAGE, "[heap]");
                address += n * 33 * PAGE;
            }
            "threads" => {
                let tid = PID + 1 + n as i32;
                self.name(tid, format!("worker-{n}"));
                self.sample(CODE, HEAP + n % 512 * 8).tid = tid;
            }
            // Each block has a site of its own.
            "allocations" => {
                address += n * 64;
                let (id, frames) = (n as u32 + 1, vec![(0, n + 1)]);
                let stack = with!(HeapStack {
                    id: id,
                    frames: frames,
                    blocks: 1,
                    bytes: 64
                });
                let block = with!(HeapBlock {
                    pid: PID,
                    stack: id,
                    start: address,
                    size: 64,
                    last: u64::MAX
                });
                let blocks = with!(HeapBlocks {
                    blocks: vec![block]
                });
                self.events.extend([stack.into(), blocks.into()]);
            }
            "instructions" => ip += n * 4,
            "pages" => address += n * PAGE,
            "types" => ip += PAGE + n * 16,
            _ => return None,
        }
        self.sample(ip, address);
        Some(())
    }

    /// A thousand C++ functions whose names have about `bytes` each.
    fn long_names(&mut self, bytes: u64) {
        let scopes = "9namespace".repeat(bytes as usize / 1000);
        let symbols = (0..1000).map(|n| {
            let (start, parameters) = (KERNEL + n * 16, format!("N{scopes}1TE").repeat(100));
            self.sample(start, HEAP);
            with!(KernelSymbol {
                start: start,
                end: start + 16,
                name: format!("_Z4f{n:03}{parameters}")
            })
        });
        let each = |symbol| {
            with!(KernelSymbols {
                symbols: vec![symbol]
            })
            .into()
        };
        let events = Vec::from_iter(symbols.map(each));
        self.events.extend::<Vec<Event>>(events);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index| std::env::args().nth(index);
    let (axis, count) = (argument(1).zip(argument(2))).ok_or("give an axis and a count")?;
    let mut trace = Trace {
        events: Vec::new(),
        samples: Vec::new(),
        time: 0,
        pid: PID,
    };
    trace.name(PID, "program".into());
    trace.map(CODE, 1 << 30, &argument(3).unwrap_or("/no/program".into()));
    match &*axis {
        "forks" => trace.libraries(1000),
        "generations" => trace.libraries(30),
        _ => {}
    }
    let heap_size = if axis == "extensions" { PAGE } else { 1 << 40 };
    trace.map(HEAP, heap_size, "[heap]");
    let mut rng = Rng::with_seed(1);
    match (&*axis, count.parse()?) {
        ("names", bytes) => trace.long_names(bytes),
        (_, count) => {
            ((0..count).try_for_each(|n| trace.grow(&axis, n, &mut rng))).ok_or("no such axis")?
        }
    }

    let mut header = Header::default();
    let (cpu, clock) = (&mut header.processor, &mut header.clock);
    (cpu.family, cpu.model, cpu.capabilities) = (0x19, 0x11, 0xbff);
    (clock.tsc_khz, clock.unix_ns) = (3_000_000, 1 << 60);
    (header.streams).push(with!(Stream {
        engine: Engine::Op,
        period: PERIOD.into()
    }));
    let mut writer = Writer::new(BufWriter::new(io::stdout().lock()), &header)?;
    for event in trace.events {
        writer.write_event(event)?;
    }
    for batch in trace.samples.chunks(4096) {
        writer.write_records(batch)?;
    }
    writer.write_event(End::default())?;
    Ok(writer.flush()?)
}
