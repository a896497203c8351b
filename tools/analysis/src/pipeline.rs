// SPDX-License-Identifier: MIT OR GPL-2.0

//! Does jobs on several threads, and hands them back in the order in which they were read.

use std::panic::resume_unwind;
use std::sync::mpsc::{channel, sync_channel};
use std::sync::Mutex;
use std::thread;

/// A worker can start another job while its last one waits for its turn.
const JOBS_PER_THREAD: usize = 2;

/// Calls `read` until it gives false, on one thread at a time. Each job that it has filled goes to
/// `work` on one of so many `threads`, and then to `finish` on the caller's. Jobs are reused.
///
/// `work` also gets a state of its thread's own. The result is those states.
pub(crate) fn run<Job: Default + Send, State: Send, Error: Send>(
    threads: usize,
    new_state: impl Fn() -> State + Sync,
    read: impl FnMut(&mut Job) -> Result<bool, Error> + Send,
    work: impl Fn(&mut State, &mut Job) + Sync,
    mut finish: impl FnMut(&mut Job),
) -> Result<Vec<State>, Error> {
    let (recycle, unused) = channel();
    // Each job has a channel for its result, and those are queued in the order of reading.
    let (enqueue, queue) = channel();
    let source = Mutex::new(Some((read, unused, enqueue)));
    let next_job = || {
        let mut source = source.lock().ok()?;
        // At the end, after an error and in a panic, this drops the queue's sender.
        let (mut read, unused, enqueue) = source.take()?;
        let mut job: Job = unused.recv().ok()?;
        match read(&mut job) {
            Ok(true) => {}
            Ok(false) => return None,
            Err(error) => return Some(Err(error)),
        }
        let (done, result) = sync_channel(1);
        enqueue.send(result).ok()?;
        *source = Some((read, unused, enqueue));
        Some(Ok((job, done)))
    };
    let worker = || {
        let mut state = new_state();
        while let Some((mut job, done)) = next_job().transpose()? {
            work(&mut state, &mut job);
            // Sending fails only after a panic, which the scope passes on.
            let _ = done.send(job);
        }
        Ok(state)
    };

    thread::scope(|scope| {
        // A limit on the user's processes can refuse some threads, or all.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, worker).ok();
        let workers = Vec::from_iter((0..threads).filter(|_| threads > 1).map_while(spawn));
        if workers.is_empty() {
            let source = source.lock().ok().and_then(|mut source| source.take());
            let (mut read, ..) = source.expect("no worker has run");
            let (mut state, mut job) = (new_state(), Job::default());
            while read(&mut job)? {
                work(&mut state, &mut job);
                finish(&mut job);
            }
            return Ok(vec![state]);
        }
        for _ in 0..JOBS_PER_THREAD * workers.len() {
            let _ = recycle.send(Job::default());
        }
        for mut job in queue.into_iter().map_while(|result| result.recv().ok()) {
            finish(&mut job);
            let _ = recycle.send(job);
        }
        drop(recycle);
        let results = workers.into_iter().map(|worker| worker.join());
        (results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::run;

    /// Sums the numbers below 1,000. At 500 the stage `fails` does so.
    fn count(threads: usize, fails: &str) -> Result<(Vec<u32>, u32), u32> {
        let (mut numbers, mut finished) = (0..1000, Vec::new());
        let check = |stage, job: u32| assert!(stage != fails || job != 500);
        let read = |job: &mut u32| match numbers.next() {
            Some(500) if fails == "error" => Err(500u32),
            next => Ok(next
                .inspect(|&n| check("read", n))
                .map(|n| *job = n)
                .is_some()),
        };
        let work = |sum: &mut u32, job: &mut u32| {
            check("work", *job);
            *sum += *job;
        };
        let finish = |job: &mut u32| {
            check("finish", *job);
            finished.push(*job);
        };
        let sums = run(threads, || 0, read, work, finish)?;
        Ok((finished, sums.iter().sum()))
    }

    #[test]
    fn jobs_are_finished_in_order() {
        for threads in [1, 2, 7] {
            assert_eq!(count(threads, ""), Ok(((0..1000).collect(), 499_500)));
        }
    }

    #[test]
    fn an_error_or_a_panic_ends_all_threads() {
        for threads in [1, 3] {
            assert_eq!(count(threads, "error"), Err(500));
            for stage in ["read", "work", "finish"] {
                assert!(std::panic::catch_unwind(|| count(threads, stage)).is_err());
            }
        }
    }
}
