// SPDX-License-Identifier: GPL-2.0

//! What a recording checks at intervals, because nothing tells it.

use super::follow::{search_again, search_workers};
use super::session::Session;
use super::thread::Farewell;
use super::turns::{self, Calendars, Turns};
use crate::driver::Driver;
use crate::os::{perf::Reading, time, workqueue::PeriodicWorkItem};
use core::sync::atomic::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// A search of more threads than this waits for as many more intervals.
const THREADS_PER_INTERVAL: usize = 2500;

/// Checking for a PEBS stall interrupts the thread, so it is done twice a second.
const INTERVALS_PER_STALL_CHECK: usize = 10;

pub(super) struct Tick {
    session: Arc<Session>,
    driver: Arc<Driver>,
    turns: Turns,
    count: AtomicUsize,
    next_search: AtomicUsize,
}

impl Tick {
    pub(super) fn new(
        session: Arc<Session>,
        driver: Arc<Driver>,
        calendars: Arc<Calendars>,
    ) -> Result<Self> {
        Ok(Self {
            turns: Turns::new(session.clone(), driver.clone(), calendars)?,
            session,
            driver,
            count: AtomicUsize::new(0),
            next_search: AtomicUsize::new(0),
        })
    }

    fn check(&self) {
        let (session, count) = (&self.session, self.count.fetch_add(1, Relaxed));
        // If this fails, the search finds the threads that it would have served.
        let _ = session.prepare_for_exec();
        if session.plan.follow.searches() && count >= self.next_search.load(Relaxed) {
            let threads = search_again(session);
            self.next_search
                .store(count + 1 + threads / THREADS_PER_INTERVAL, Relaxed);
        }
        if session.has_new_workers.swap(false, Acquire) {
            search_workers(session);
        }
        if time::is_tsc_unstable() {
            // The short way would go on reading the time-stamp counter until its budget is spent.
            let budgets = session.cpus().flat_map(|cpu| &cpu.budgets);
            budgets.for_each(|budget| budget.store(0, Relaxed));
        }
        let checks_stalls =
            !self.driver.platform().has_ibs() && count % INTERVALS_PER_STALL_CHECK == 0;
        self.check_threads(checks_stalls);
        if session.plan.is_per_cpu {
            self.check_cpus(checks_stalls);
        }
        self.turns.advance();
    }

    fn check_threads(&self, checks_stalls: bool) {
        self.session.for_each_thread(|thread| {
            if let Some(events) = &mut thread.events.lock().events {
                thread.note_starvation(events);
                if checks_stalls {
                    events.restart_if_stalled(&self.session.totals);
                }
            }
            if let Some(told) = &mut *thread.told.lock() {
                thread.introduce(told);
            }
            // Neither of these makes it run task work.
            let is_visible = thread.is_visible() || !thread.is_sampled();
            match thread
                .task()
                .with(|task| (task.is_exiting(), task.is_kernel_thread()))
            {
                (true, true) => thread.detach(Farewell::Exited),
                (false, _) if !is_visible => thread.detach(Farewell::Missed),
                _ => {}
            }
        });
    }

    fn check_cpus(&self, checks_stalls: bool) {
        for cpu in self.session.cpus() {
            // A CPU that cannot have events now is tried again. Its `enabled_ns` shows the gap.
            if cpu.renew_events(&self.session, &self.driver).is_err()
                && !self.session.template.is_paused.load(Relaxed)
            {
                let missed = Reading {
                    enabled_ns: u64::from(Self::INTERVAL_MS) * 1_000_000,
                    ..Default::default()
                };
                (cpu.totals.engines.iter()).for_each(|total| total.add(missed));
            }
            cpu.update_events(&self.session, |events| {
                for (engine, is_starved) in cpu.engines.iter().zip(events.take_starved()) {
                    engine.is_starved.store(is_starved, Relaxed);
                }
                events.take_turns();
                if checks_stalls {
                    events.restart_if_stalled(&cpu.totals);
                }
            });
        }
    }
}

impl PeriodicWorkItem for Tick {
    const INTERVAL_MS: u32 = turns::TURN_MS;

    fn run(&self) -> bool {
        let has_ended = self.session.output.has_ended();
        match has_ended {
            true => self.turns.give_engines_back(),
            false => self.session.starter.memory.charge(|| self.check()),
        }
        !has_ended
    }
}
