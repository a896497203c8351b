// SPDX-License-Identifier: MIT OR GPL-2.0

//! The recorder's side of tracking, from the command's start to the recording's end.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ibs_trace::{Event, HeapStats};
use rustix::io::Errno;
use rustix::process::{test_kill_process, Pid};
use rustix::thread::futex;

use crate::clock::Clock;
use crate::doorbell::Doorbell;
use crate::library;
use crate::live::Live;
use crate::notice::{Notice, What};
use crate::record::Cursor;
use crate::replay::Replay;
use crate::shared::Shared;

/// How often the touched blocks are written, and ended processes are looked for.
const TICK: Duration = Duration::from_millis(100);
/// For so many ticks a fork's blocks are kept for its child.
const FORK_TICKS: u32 = 100;

/// Tracks the allocations of a command and of all that it starts.
pub struct Tracking {
    library: PathBuf,
    shared: Arc<Shared>,
    doorbell: Doorbell,
    clock: Clock,
    ticks_per_second: u64,
    /// How far each ring has been read.
    tails: Vec<u64>,
    /// Those that were too new for the last pass.
    notices: Vec<Notice>,
    replay: Replay,
    next_tick: Instant,
    written_losses: Option<(u64, u64)>,
}

fn has_ended(pid: i32) -> bool {
    let pid = Pid::from_raw(pid.max(0));
    pid.is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

impl Tracking {
    /// `now` reads the samples' clock, which runs at `khz`. The command can use so many `cpus`.
    pub fn new(now: impl Fn() -> u64, khz: u32, cpus: usize) -> io::Result<Self> {
        Self::with_clock(Clock::matching(now, khz)?.cheapened(), khz, cpus)
    }

    /// The same for samples that no interrupt has taken, and that can be within nanoseconds of an
    /// allocation.
    pub fn exact(now: impl Fn() -> u64, khz: u32, cpus: usize) -> io::Result<Self> {
        Self::with_clock(Clock::matching(now, khz)?, khz, cpus)
    }

    fn with_clock(clock: Clock, khz: u32, cpus: usize) -> io::Result<Self> {
        let shared = Arc::new(Shared::new(cpus, clock.word())?);
        let tails = vec![0; shared.rings().len()];
        Ok(Self {
            library: library::install()?,
            doorbell: Doorbell::new(shared.clone())?,
            tails,
            shared,
            clock,
            ticks_per_second: 1000 * u64::from(khz),
            notices: Vec::new(),
            replay: Replay::default(),
            next_tick: Instant::now(),
            written_losses: None,
        })
    }

    /// The variables to give the command. The tracker goes before an allocator in `LD_PRELOAD`.
    pub fn environment(&self) -> [(&'static str, OsString); 2] {
        let mut preload = OsString::from(&self.library);
        if let Some(others) = std::env::var_os("LD_PRELOAD").filter(|list| !list.is_empty()) {
            preload.extend([":".into(), others]);
        }
        [
            ("LD_PRELOAD", preload),
            ("IBS_HEAP", self.shared.path().into()),
        ]
    }

    /// Call this once the `command` has been forked. It starts a thread, which has the caller's
    /// signal mask. From then on the descriptor becomes readable when a pass is needed.
    pub fn follow(&mut self, command: i32) -> io::Result<()> {
        self.replay.begin(command, 0, Live::default());
        self.doorbell.listen()
    }

    /// Makes a pass over the rings. `drain` must give what the kernel has queued by the time that it
    /// is called. Events for the trace go to `write`.
    pub fn pass(&mut self, drain: impl FnOnce() -> Vec<Notice>, write: &mut dyn FnMut(Event)) {
        let is_tick = Instant::now() >= self.next_tick;
        let pids = self.replay.pids().filter(|_| is_tick);
        let ended = Vec::from_iter(pids.filter(|&pid| has_ended(pid)));
        let first_drop = self.shared.first_drop().swap(0, SeqCst);
        self.clock.calibrate();
        // Whatever happened before this time is now in some ring.
        let horizon = self.clock.now();
        self.notices.extend(drain());
        self.notices
            .sort_unstable_by_key(|notice| (notice.time, notice.what));

        let mut is_incomplete = first_drop != 0;
        if is_incomplete {
            let time = self.clock.convert(first_drop);
            let is_access = |notice: &Notice| matches!(notice.what, What::Access { .. });
            (self.notices).retain(|notice| notice.time < time || !is_access(notice));
        }
        is_incomplete |= !self.replay_until(horizon);
        if is_incomplete {
            self.replay.forget_blocks();
        }
        self.doorbell.reset();
        self.shared.is_stalled().store(0, Relaxed);
        self.wake_trackers();

        if is_tick {
            self.next_tick = Instant::now() + TICK;
            ended.into_iter().for_each(|pid| self.replay.end(pid));
            self.replay.expire_forks(FORK_TICKS);
            self.unlock_abandoned_rings();
            self.replay.write(write);
            self.write_losses(write);
        }
    }

    /// Merges the rings and the notices. Says whether every ring could be read.
    fn replay_until(&mut self, horizon: u64) -> bool {
        let rings = self.shared.rings().zip(&mut self.tails);
        let open = |(ring, tail)| Cursor::new(ring, tail, self.clock, self.ticks_per_second);
        let mut cursors = Vec::from_iter(rings.filter_map(open));
        let first = |(index, cursor): (_, &mut Cursor)| Some(Reverse((cursor.peek()?.time, index)));
        let mut oldest = BinaryHeap::from_iter(cursors.iter_mut().enumerate().filter_map(first));
        let due = self.notices.partition_point(|notice| notice.time < horizon);

        for notice in self.notices.drain(..due).map(Some).chain([None]) {
            let end = notice.map_or(horizon, |notice| notice.time + 1);
            while let Some(&Reverse((_, index))) = oldest.peek().filter(|next| next.0 .0 < end) {
                oldest.pop();
                // A ring is read for as long as nothing else is older.
                let end = (oldest.peek()).map_or(end, |next| end.min(next.0 .0.saturating_add(1)));
                self.replay.take(&mut cursors[index], end);
                oldest.extend(first((index, &mut cursors[index])));
            }
            notice
                .into_iter()
                .for_each(|notice| self.replay.notice(notice));
        }
        let damaged = cursors.iter().filter(|cursor| cursor.is_damaged).count();
        self.replay.stats.dropped += damaged as u64;
        damaged == 0
    }

    fn wake_trackers(&self) {
        self.shared.passes().fetch_add(1, Release);
        let _ = futex::wake(self.shared.passes(), futex::Flags::empty(), i32::MAX as u32);
    }

    /// A process can be killed while one of its threads writes a record.
    fn unlock_abandoned_rings(&self) {
        for ring in self.shared.rings() {
            let holder = ring.holder.load(Relaxed);
            if holder != 0 && has_ended(holder.try_into().unwrap_or(0)) {
                let _ = ring.holder.compare_exchange(holder, 0, Relaxed, Relaxed);
            }
        }
    }

    fn totals(&self) -> HeapStats {
        let mut stats = self.replay.totals();
        stats.dropped = (stats.dropped).saturating_add(self.shared.dropped().load(Relaxed));
        stats
    }

    /// Keeps the trace right about what was missed, even if the recorder is killed.
    fn write_losses(&mut self, write: &mut dyn FnMut(Event)) {
        let stats = self.totals();
        let losses = (stats.dropped, stats.untracked_programs);
        if self.written_losses.replace(losses) != Some(losses) {
            write(stats.into());
        }
    }

    /// Writes what is left after the last pass, and gives the totals.
    pub fn finish(mut self, write: &mut dyn FnMut(Event)) -> HeapStats {
        let recently = self.clock.now().saturating_sub(self.ticks_per_second);
        for pid in Vec::from_iter(self.replay.pids().filter(|&pid| !has_ended(pid))) {
            self.replay.excuse(pid, recently);
        }
        self.replay.finish(write);
        let stats = self.totals();
        write(stats.clone().into());
        stats
    }
}

impl Drop for Tracking {
    /// The processes that run on stop tracking.
    fn drop(&mut self) {
        self.shared.is_closed().store(1, Relaxed);
        self.wake_trackers();
    }
}

impl AsFd for Tracking {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}
