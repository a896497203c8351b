// SPDX-License-Identifier: GPL-2.0

//! A signal for each sample, to the threads that have asked for one.

use crate::os::rcu::Rcu;
use crate::os::task::{Pid, PidKey, Scope, TaskRef};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize, Ordering::Relaxed};
use ibs_core::abi::ibs_config;
use ibs_core::host::{Registration, SignalGate};
use kernel::{prelude::*, sync::rcu};

#[derive(Clone)]
struct Entry {
    /// The process whose devices may signal the thread.
    opener: Pid,
    thread: Pid,
    /// After an exec the thread has no handler, and the signal would kill it.
    exec_id: u64,
    /// The minor number of the device that it registered through.
    device: u32,
}

impl Entry {
    fn key(&self) -> (PidKey, PidKey) {
        (self.opener.key(), self.thread.key())
    }

    /// Its thread, if that still runs the program that registered.
    fn task<'a>(&self, guard: &'a rcu::Guard) -> Option<TaskRef<'a>> {
        let task = self.thread.find(Scope::Thread, guard)?;
        (task.exec_id() == self.exec_id && !task.is_exiting()).then_some(task)
    }
}

/// Every registered thread, sorted by [`Entry::key`]. A change makes a new list.
#[pin_data]
pub(crate) struct Registry {
    #[pin]
    entries: Rcu<KVVec<Entry>>,
}

impl Registry {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { entries <- Rcu::new() })
    }

    /// The entries whose key is `key` or later.
    fn from<'a>(
        &'a self,
        key: (PidKey, PidKey),
        guard: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a Entry> {
        let entries: &[Entry] = self.entries.get(guard).map_or(&[], |entries| entries);
        let first = entries.partition_point(|entry| entry.key() < key);
        entries.get(first..).unwrap_or_default().iter()
    }

    fn of<'a>(
        &'a self,
        key: (PidKey, PidKey),
        guard: &'a rcu::Guard,
    ) -> impl Iterator<Item = &'a Entry> {
        let entries = self.from(key, guard);
        entries.take_while(move |entry| entry.key() == key)
    }

    /// Whether `task` wants signals from the devices of `opener`. An NMI may call this.
    pub(crate) fn look_up(&self, opener: &Pid, task: TaskRef<'_>) -> Registration {
        let guard = rcu::read_lock();
        let mut own = self.of((opener.key(), task.thread()), &guard);
        if own.any(|entry| entry.exec_id == task.exec_id()) {
            return Registration::Registered;
        }
        let first = self.from((opener.key(), PidKey::NONE), &guard).next();
        match first {
            Some(entry) if entry.opener.key() == opener.key() => Registration::Others,
            _ => Registration::Nobody,
        }
    }

    /// Keeps the entries that `keep` accepts, and adds `new`.
    fn rewrite(&self, keep: impl Fn(&Entry) -> bool, new: Option<Entry>) -> Result {
        self.entries.update(|old| {
            let old: &[Entry] = old.map_or(&[], |entries| entries);
            let mut entries = KVVec::with_capacity(old.len() + 1, GFP_KERNEL_ACCOUNT)?;
            for entry in old.iter().filter(|entry| keep(entry)) {
                entries.push_within_capacity(entry.clone())?;
            }
            if let Some(new) = new {
                let index = entries.partition_point(|entry| entry.key() < new.key());
                entries.insert_within_capacity(index, new)?;
            }
            Ok(entries)
        })
    }

    /// Registers the caller, through `device`.
    pub(crate) fn add_caller(&self, opener: &Pid, device: u32) -> Result {
        let exec_id = TaskRef::calling(&rcu::read_lock()).exec_id();
        let new = Entry {
            opener: opener.clone(),
            thread: Pid::calling(Scope::Thread)?,
            exec_id,
            device,
        };
        let key = new.key();
        // Dropping the opener's dead threads here bounds its entries by its live ones.
        let keep = |entry: &Entry| {
            let is_live = || entry.task(&rcu::read_lock()).is_some();
            entry.opener.key() != key.0 || (entry.key(), entry.device) != (key, device) && is_live()
        };
        self.rewrite(keep, Some(new))
    }

    pub(crate) fn remove_caller(&self, opener: &Pid) -> Result {
        let key = (opener.key(), TaskRef::calling(&rcu::read_lock()).thread());
        self.rewrite(|entry| entry.key() != key, None)
    }

    /// Ends the registrations that were made through `device`.
    pub(crate) fn remove_device(&self, device: u32) -> Result {
        self.rewrite(|entry| entry.device != device, None)
    }
}

/// One device's signal.
#[derive(Default)]
pub(crate) struct Signal {
    pub(crate) gate: SignalGate,
    number: AtomicU32,
    cookie: AtomicI32,
    /// The [`PidKey`] of the thread that is due one.
    thread: AtomicUsize,
}

impl Signal {
    pub(crate) fn configure(&self, config: &ibs_config) {
        self.number.store(config.signal, Relaxed);
        // A handler that was given the old cookie may never have found the device to read it.
        if self.cookie.swap(config.cookie, Relaxed) != config.cookie {
            self.gate.open();
        }
    }

    /// Chooses the thread for the next [`Self::send`]. An NMI may call this.
    pub(crate) fn aim_at(&self, task: TaskRef<'_>) {
        self.thread.store(task.thread().0, Relaxed);
    }

    /// Sends the signal, and says whether it went.
    pub(crate) fn send(&self, registry: &Registry, opener: &Pid) -> bool {
        let guard = rcu::read_lock();
        let key = (opener.key(), PidKey(self.thread.load(Relaxed)));
        let task = registry
            .of(key, &guard)
            .find_map(|entry| entry.task(&guard));
        let (number, cookie) = (self.number.load(Relaxed), self.cookie.load(Relaxed));
        let sent = task.is_some_and(|task| task.send_signal(number, cookie).is_ok());
        if !sent {
            self.gate.open();
        }
        sent
    }
}
