// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs a program under the real tracker. The program prints its own samples: see `probe.h`.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use ibs_analysis::Report;
use ibs_core::abi::ibs_op;
use ibs_heap::{Notice, Tracking};
use ibs_trace::{Event, Header, Reader, Record, Sample, Writer};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::fs::{fcntl_setfl, OFlags};
use rustix::time::{clock_gettime, ClockId};

/// In OpData3: a load that missed, and has an address. Its latency is in the upper half.
const MISSING_LOAD: u64 = 1 | 1 << 7 | 1 << 17;

pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("heap");
    std::fs::create_dir_all(&folder).unwrap();
    folder
});

/// Runs a compiler in [`FOLDER`]. `$PROGRAMS` has the sources, and `$FLAGS` is for C and C++.
pub fn build(script: &str) {
    let flags =
        "-g -Wall -Wextra -Werror -Wno-use-after-free -D_GNU_SOURCE -pthread -Wl,--build-id";
    let root = env!("CARGO_MANIFEST_DIR");
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(&*FOLDER);
    shell.env("PROGRAMS", format!("{root}/tests/programs"));
    shell.env("CPATH", format!("{root}/tracker:{root}/../../include"));
    let status = shell.env("FLAGS", flags).status().unwrap();
    assert!(status.success(), "{script}");
}

fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

pub struct Run {
    pub child: Child,
    tracking: Tracking,
    header: Header,
    unread: String,
    /// The latency of each is the line that it should go to.
    samples: Vec<ibs_op>,
    events: Vec<Event>,
}

pub struct Outcome {
    pub report: Report,
    pub trace: Vec<u8>,
    /// How many samples should go to each line.
    expected: BTreeMap<u64, u64>,
}

impl Run {
    /// `allocator` is a library to preload behind the tracker, or nothing.
    pub fn start(words: &[&str], allocator: &str) -> Self {
        let mut tracking = Tracking::exact(now, 1_000_000, 1).unwrap();
        let [(preload, mut libraries), other] = tracking.environment();
        libraries.push(format!(" {allocator}"));
        let mut command = Command::new(FOLDER.join(words[0]));
        command.args(&words[1..]).current_dir(&*FOLDER);
        command.envs([(preload, libraries), other]);
        command.env("ASAN_OPTIONS", "detect_leaks=0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.spawn().unwrap();
        fcntl_setfl(child.stdout.as_ref().unwrap(), OFlags::NONBLOCK).unwrap();
        tracking.follow(child.id() as i32).unwrap();
        let mut header = Header::default();
        (header.processor.family, header.processor.model) = (0x19, 0x11);
        header.processor.capabilities = 0xbff;
        Self {
            child,
            tracking,
            header,
            unread: String::new(),
            samples: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn pass(&mut self) {
        let drain = || {
            // This fails once the pipe is empty, and keeps what it has read.
            let _ = (self.child.stdout.as_mut().unwrap()).read_to_string(&mut self.unread);
            let (first, end) = (
                self.samples.len(),
                self.unread.rfind('\n').map_or(0, |at| at + 1),
            );
            for line in self.unread.drain(..end).as_str().lines() {
                let numbers = Vec::from_iter(line.split(' ').map(|word| word.parse().unwrap()));
                let [pid, tsc, address, line]: [u64; 4] = numbers.try_into().unwrap();
                self.samples.push(ibs_op {
                    op_data3: MISSING_LOAD | line << 32,
                    dc_lin_ad: address,
                    pid: pid as i32,
                    tsc,
                    ..Default::default()
                });
            }
            let decode = |&op| Sample::new(&self.header.processor.cpu(), &Record::Op(op));
            let samples = self.samples[first..].iter().map(decode);
            samples
                .map(|sample| Notice::of_sample(&sample).unwrap())
                .collect()
        };
        self.tracking
            .pass(drain, &mut |event| self.events.push(event));
    }

    pub fn finish(mut self) -> Outcome {
        let timeout = Timespec {
            tv_sec: 0,
            tv_nsec: 5_000_000,
        };
        self.child.stdin = None;
        while self.child.try_wait().unwrap().is_none() {
            poll(
                &mut [PollFd::new(&self.tracking, PollFlags::IN)],
                Some(&timeout),
            )
            .unwrap();
            self.pass();
        }
        assert!(self.child.wait().unwrap().success());
        self.pass();
        self.tracking.finish(&mut |event| self.events.push(event));

        let mut writer = Writer::new(Vec::new(), &self.header).unwrap();
        writer.write_records(&self.samples).unwrap();
        for event in self.events {
            writer.write_event(event).unwrap();
        }
        let bytes = writer.into_inner();
        let open = || Reader::new(Cursor::new(bytes.clone()), &Default::default());
        let mut expected = BTreeMap::new();
        let lines = self.samples.iter().map(|op| op.op_data3 >> 32);
        for line in lines.filter(|&line| line != 0) {
            *expected.entry(line).or_default() += 1;
        }
        Outcome {
            report: ibs_analysis::analyse(&mut open().unwrap(), open, &Default::default()).unwrap(),
            trace: bytes,
            expected,
        }
    }
}

impl Outcome {
    /// Every sample has gone to the line that it named, and to none if it named none.
    pub fn assert_right(&self) {
        let mut found = BTreeMap::new();
        for row in &self.report.allocations {
            let line = row
                .site
                .location
                .frames
                .first()
                .and_then(|frame| frame.line);
            let line = u64::from(line.unwrap_or(0));
            assert_eq!(row.traffic.cycles, line * row.traffic.accesses, "{row:#?}");
            *found.entry(line).or_default() += row.traffic.accesses;
        }
        assert!(!found.is_empty());
        assert_eq!(found, self.expected);
    }

    pub fn dropped(&self) -> u64 {
        self.report.heap.as_ref().unwrap().dropped
    }
}

/// Runs a program, and checks that all of its samples are right.
pub fn check(words: &[&str], allocator: &str) -> Outcome {
    let outcome = Run::start(words, allocator).finish();
    assert_eq!(outcome.dropped(), 0);
    outcome.assert_right();
    outcome
}
