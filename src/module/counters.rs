// SPDX-License-Identifier: GPL-2.0

//! Core counters that run beside a device's sampling.
//!
//! perf cannot switch the copies of an event that a thread's children inherit. The events
//! therefore run from the moment they are set, and the driver adds up the times that it wants.

use crate::channel::Channel;
use crate::ioctl::Failure;
use crate::os::perf::{Counter, Reading};
use crate::os::task::{Pid, Scope};
use crate::source;
use ibs_core::abi::{ibs_counter, ibs_counters, IBS_MAX_COUNTERS};
use ibs_core::events::{Countable, Request};
use ibs_core::refusal::Refusal;
use ibs_core::settings::TARGETS;
use kernel::{cpu::CpuId, prelude::*, sync::rcu};

struct Slot {
    request: Request,
    /// Going offline ends an event that counts a whole CPU.
    event: Option<Counter>,
    /// The event's reading when the device last started, if it is running.
    at_start: Option<Reading>,
    total: ibs_counter,
}

impl Slot {
    fn total(&self) -> ibs_counter {
        let mut total = self.total;
        if let (Some(event), Some(start)) = (&self.event, self.at_start) {
            let now = event.read();
            total.value += now.value.saturating_sub(start.value);
            total.enabled_ns += now.enabled_ns.saturating_sub(start.enabled_ns);
            total.running_ns += now.running_ns.saturating_sub(start.running_ns);
        }
        total
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    thread: i32,
    slots: KVec<Slot>,
}

impl Counters {
    /// Creates the counters that `wanted` names. No lock may be held: perf takes the hotplug lock.
    pub(crate) fn new(wanted: &ibs_counters, channel: &Channel) -> Result<Self, Failure> {
        Refusal::unless_at_most("count", wanted.count, IBS_MAX_COUNTERS)?;
        Refusal::unless_at_most("reserved", wanted.reserved, 0)?;
        let confined = channel.viewer.is_confined();
        let threads = ((confined && wanted.count != 0).into(), TARGETS.1);
        let number = wanted.thread.try_into().unwrap_or(u64::MAX);
        Refusal::unless_within("thread", number, threads, 1)?;
        let no_thread = |error| Failure::of_task("thread", error);
        let thread = (wanted.thread != 0)
            .then(|| channel.viewer.look_up(wanted.thread, Scope::Thread))
            .transpose()
            .map_err(no_thread)?;

        let countable = Countable::new(channel.driver.platform.has_ibs(), confined);
        let mut slots = KVec::new();
        let counters = wanted.counters.iter().take(wanted.count as usize);
        for (index, &ibs_counter { event, .. }) in counters.enumerate() {
            let request = countable.request(index, event)?;
            let counter = Counter::new(&request, channel.cpu, thread.as_ref());
            let slot = Slot {
                request,
                event: Some(counter.map_err(|error| {
                    Failure::of_event(countable.refusal(index), source::unsupported(error))
                })?),
                at_start: None,
                total: ibs_counter {
                    event,
                    ..Default::default()
                },
            };
            slots.push(slot, GFP_KERNEL_ACCOUNT).map_err(Error::from)?;
        }
        // Checking last leaves no gap: perf itself lets go of a thread that now execs a setuid file.
        if let Some(thread) = &thread {
            check_visible(thread, channel).map_err(no_thread)?;
        }
        Ok(Self {
            thread: wanted.thread,
            slots,
        })
    }

    /// Whether they count a thread, and not the whole CPU.
    pub(crate) fn follow_thread(&self) -> bool {
        self.thread != 0
    }

    pub(crate) fn start(&mut self, cpu: CpuId) -> Result {
        for slot in self.slots.iter_mut().filter(|slot| slot.at_start.is_none()) {
            if slot.event.is_none() {
                slot.event = Some(Counter::new(&slot.request, cpu, None)?);
            }
            slot.at_start = slot.event.as_ref().map(Counter::read);
        }
        Ok(())
    }

    pub(crate) fn stop(&mut self) {
        for slot in &mut self.slots {
            slot.total = slot.total();
            slot.at_start = None;
        }
    }

    /// Lets go of the events of a whole CPU, which will not outlast it.
    pub(crate) fn leave_cpu(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.event = None);
    }

    pub(crate) fn read(&self) -> ibs_counters {
        let mut out = ibs_counters {
            count: self.slots.len() as u32,
            thread: self.thread,
            ..Default::default()
        };
        for (counter, slot) in out.counters.iter_mut().zip(&self.slots) {
            *counter = slot.total();
        }
        out
    }
}

fn check_visible(thread: &Pid, channel: &Channel) -> Result {
    let guard = rcu::read_lock();
    let task = thread.find(Scope::Thread, &guard).ok_or(ESRCH)?;
    channel.viewer.may_see(task).then_some(()).ok_or(EPERM)
}
