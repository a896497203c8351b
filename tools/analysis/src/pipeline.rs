// SPDX-License-Identifier: MIT OR GPL-2.0

//! Does jobs on several threads, and hands them back in the order in which they were read.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// A thread can start another job while its last ones wait for their turn.
const JOBS_PER_THREAD: usize = 3;
/// The number of the thread that calls [`run`].
const CALLER: usize = 0;

/// [`run`] passes on the panic that has poisoned a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Moves a thread's results into its job. The caller's core has read the job's memory since it was
/// last filled, so single stores to it would each wait for that core's cache, which one copy does not.
pub(crate) fn hand_over<T>(results: &mut Vec<T>, job: &mut Vec<T>) {
    job.clear();
    job.append(results);
}

struct Queue<Job> {
    /// Each thread has its own, so that their memory stays in its core's cache.
    unused: Vec<Vec<Job>>,
    /// By their numbers in the order of reading, with those of their threads.
    done: BTreeMap<u64, (usize, Job)>,
    /// The number of jobs, once the input has ended. It is 0 after an error or a panic.
    end: Option<u64>,
}

struct Pipeline<Job, Read, Work> {
    /// With the number of jobs that it has read. It is gone at the end.
    read: Mutex<Option<(Read, u64)>>,
    work: Work,
    queue: Mutex<Queue<Job>>,
    has_unused: Vec<Condvar>,
    has_done: Condvar,
}

impl<Job, Read, Work> Pipeline<Job, Read, Work> {
    fn end_at(&self, jobs: u64) {
        let end = &mut lock(&self.queue).end;
        *end = Some(end.map_or(jobs, |end| end.min(jobs)));
        self.has_unused.iter().for_each(Condvar::notify_one);
        self.has_done.notify_one();
    }

    /// Fills `job`, works on it and queues it, unless the input has ended.
    fn step<State, Error>(
        &self,
        thread: usize,
        state: &mut State,
        mut job: Job,
    ) -> Result<(), Error>
    where
        Read: FnMut(&mut Job) -> Result<bool, Error>,
        Work: Fn(&mut State, &mut Job),
    {
        let mut source = lock(&self.read);
        let Some((mut read, number)) = source.take() else {
            // The thread that took it away has set the end, or is about to in its panic.
            return Ok(());
        };
        if !read(&mut job).inspect_err(|_| self.end_at(0))? {
            self.end_at(number);
            return Ok(());
        }
        *source = Some((read, number + 1));
        drop(source);
        (self.work)(state, &mut job);
        lock(&self.queue).done.insert(number, (thread, job));
        self.has_done.notify_one();
        Ok(())
    }

    /// Waits for an unused job, or for the end.
    fn unused(&self, thread: usize) -> Option<Job> {
        let must_wait =
            |queue: &mut Queue<Job>| queue.end.is_none() && queue.unused[thread].is_empty();
        let mut queue = (self.has_unused[thread].wait_while(lock(&self.queue), must_wait)).ok()?;
        queue.end.is_none().then(|| queue.unused[thread].pop())?
    }

    /// Waits until job `number` is done, or there is an unused one to fill meanwhile.
    fn next(&self, number: u64) -> Option<Turn<Job>> {
        let mut queue = lock(&self.queue);
        while queue.end.is_none_or(|end| number < end) {
            if let Some((thread, job)) = queue.done.remove(&number) {
                return Some(Turn::Finish(thread, job));
            } else if queue.end.is_none() && !queue.unused[CALLER].is_empty() {
                return queue.unused[CALLER].pop().map(Turn::Fill);
            }
            queue = self.has_done.wait(queue).ok()?;
        }
        None
    }
}

enum Turn<Job> {
    Finish(usize, Job),
    Fill(Job),
}

/// Ends the other threads if this one panics, since they would wait for it for ever.
struct EndOnPanic<'a, Job, Read, Work>(&'a Pipeline<Job, Read, Work>);

impl<Job, Read, Work> Drop for EndOnPanic<'_, Job, Read, Work> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.end_at(0);
        }
    }
}

/// Calls `read` until it gives false, on one thread at a time. Each job that it has filled goes to
/// `work` on the same thread, and then to `finish` on the caller's. That is one of the `threads`,
/// and works whenever it has nothing to finish. Jobs are reused.
///
/// `work` also gets a state of its thread's own. The result is those states.
pub(crate) fn run<Job: Default + Send, State: Send, Error: Send>(
    threads: usize,
    new_state: impl Fn() -> State + Sync,
    read: impl FnMut(&mut Job) -> Result<bool, Error> + Send,
    work: impl Fn(&mut State, &mut Job) + Sync,
    mut finish: impl FnMut(&mut Job),
) -> Result<Vec<State>, Error> {
    let threads = threads.max(1);
    let jobs = |_| Vec::from_iter((0..JOBS_PER_THREAD).map(|_| Job::default()));
    let pipeline = &Pipeline {
        read: Mutex::new(Some((read, 0))),
        work,
        queue: Mutex::new(Queue {
            unused: Vec::from_iter((0..threads).map(jobs)),
            done: BTreeMap::new(),
            end: None,
        }),
        has_unused: Vec::from_iter((0..threads).map(|_| Condvar::new())),
        has_done: Condvar::new(),
    };
    let worker = &|thread| {
        let (_guard, mut state) = (EndOnPanic(pipeline), new_state());
        while let Some(job) = pipeline.unused(thread) {
            pipeline.step(thread, &mut state, job)?;
        }
        Ok(state)
    };
    thread::scope(|scope| {
        let _guard = EndOnPanic(pipeline);
        // A limit on the user's processes can refuse some threads, or all.
        let spawn = |number| {
            thread::Builder::new()
                .spawn_scoped(scope, move || worker(number))
                .ok()
        };
        let workers = Vec::from_iter((1..threads).map_while(spawn));
        let (mut state, mut finished) = (new_state(), 0);
        while let Some(turn) = pipeline.next(finished) {
            match turn {
                Turn::Fill(job) => pipeline.step(CALLER, &mut state, job)?,
                Turn::Finish(thread, mut job) => {
                    finish(&mut job);
                    finished += 1;
                    lock(&pipeline.queue).unused[thread].push(job);
                    if thread != CALLER {
                        pipeline.has_unused[thread].notify_one();
                    }
                }
            }
        }
        let results = workers.into_iter().map(|worker| worker.join());
        let results = results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)));
        results.chain([Ok(state)]).collect()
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
