// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads perf's records of names, mappings, forks and exits from all CPUs, in order of time.

use ibs_trace::perf::sample_type::{TID, TIME};
use ibs_trace::perf::{Attr, Decoded, Decoder};
use ibs_trace::{Engine, Event};

use super::events::Rings;
use super::support::Clock;

/// Where `PERF_RECORD_FORK` has the id of the thread that made the new one.
const PARENT_TID: usize = 20;

pub struct TaskRecord {
    tsc: u64,
    pub event: Event,
    /// Valid for a fork.
    pub parent_tid: i32,
}

#[derive(Default)]
pub struct TaskRecords {
    /// Those that have been read, but that an unread one may precede.
    waiting: Vec<TaskRecord>,
    /// The lost records that the rings have told of.
    pub lost: u64,
}

impl TaskRecords {
    /// Gives at least all that is in the `rings` now.
    pub fn read(&mut self, rings: &mut Rings, clock: &Clock) -> Vec<TaskRecord> {
        let mut attr = Attr::default();
        (attr.sample_type, attr.sample_id_all) = (TID | TIME, true);
        let decoder = Decoder::new(attr, Engine::Perf);
        in_order(&mut self.waiting, |records| {
            let mut add = |event, parent_tid| records.extend(timed(event, parent_tid, clock));
            for ring in rings.values_mut() {
                ring.drain(ring.head(), |bytes| match decoder.decode(bytes) {
                    Ok(Decoded::Event(event)) => {
                        let parent = bytes.get(PARENT_TID..).and_then(<[u8]>::first_chunk);
                        add(event, parent.map_or(0, |&id| i32::from_ne_bytes(id)));
                    }
                    Ok(Decoded::Exec(exec, name)) => {
                        add(exec.into(), 0);
                        add(name.into(), 0);
                    }
                    Ok(Decoded::Lost { count, .. }) => self.lost += count,
                    _ => {}
                });
            }
        })
    }
}

/// The rings are read one after the other, so a `pass` can find a task's record and miss the one
/// before, which it wrote on another CPU. The next pass is sure to find that.
fn in_order(
    waiting: &mut Vec<TaskRecord>,
    mut pass: impl FnMut(&mut Vec<TaskRecord>),
) -> Vec<TaskRecord> {
    pass(waiting);
    let Some(latest) = waiting.iter().map(|record| record.tsc).max() else {
        return Vec::new();
    };
    pass(waiting);
    waiting.sort_by_key(|record| record.tsc);
    let later = waiting.split_off(waiting.partition_point(|record| record.tsc <= latest));
    std::mem::replace(waiting, later)
}

/// Converts the time of `event` from perf's clock to the trace's.
fn timed(mut event: Event, parent_tid: i32, clock: &Clock) -> Option<TaskRecord> {
    let time = match &mut event {
        Event::Mapping(mapping) => &mut mapping.tsc,
        Event::Name(name) => &mut name.tsc,
        Event::Fork(fork) => &mut fork.tsc,
        Event::Exec(exec) => &mut exec.tsc,
        Event::Exit(exit) => &mut exit.tsc,
        _ => return None,
    };
    *time = clock.convert(*time);
    Some(TaskRecord {
        tsc: *time,
        event,
        parent_tid,
    })
}

#[cfg(test)]
mod tests {
    use ibs_trace::Exit;

    use super::*;

    #[test]
    fn a_record_waits_until_those_before_it_have_been_read() {
        let mut passes = [vec![3, 1], vec![2, 6], vec![5], vec![4], vec![]].into_iter();
        let mut waiting = Vec::new();
        let mut read = || {
            let records = in_order(&mut waiting, |records| {
                records.extend(passes.next().unwrap().into_iter().map(|tsc| TaskRecord {
                    tsc,
                    event: Exit::default().into(),
                    parent_tid: 0,
                }))
            });
            Vec::from_iter(records.iter().map(|record| record.tsc))
        };
        assert_eq!([read(), read(), read()], [&[1, 2, 3][..], &[4, 5, 6], &[]]);
    }
}
