// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace file.

use std::fs::File;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ibs_core::cpu::Cpu;
use ibs_heap::Notice;
use ibs_trace::{BatchBuffer, Event, Header, Sample, Writer};

use crate::destination::{Backup, Destination, Sink};
use crate::error::Error;

/// A trace that several threads may write to. Nothing is written after its first failure.
pub struct Output(Mutex<State>);

struct State {
    writer: Writer<Sink>,
    failure: Option<io::Error>,
    /// The samples that are known to be in the file.
    samples: u64,
    /// For tracking allocations: the CPU of the samples, and the notices that are yet to be taken.
    notices: Option<(Cpu, Vec<Notice>)>,
    /// Copies of the events about processes and their code, until they are taken.
    task_events: Vec<Event>,
}

fn is_about_code(event: &Event) -> bool {
    match event {
        Event::Fork(fork) => fork.pid != fork.parent,
        Event::Exec(_) | Event::HeapBinary(_) => true,
        Event::Exit(exit) => exit.pid == exit.tid,
        Event::Mapping(new) => !new.copied && (new.executable || !new.build_id.is_empty()),
        _ => false,
    }
}

impl Output {
    /// Starts a trace, and gives the earlier one if there was one.
    pub fn create(
        destination: Destination,
        header: &Header,
    ) -> Result<(Self, Option<Backup>), Error> {
        let (writer, backup) = destination.start(header)?;
        Ok((Self::new(writer), backup))
    }

    /// Starts a trace in a file that is already open.
    pub fn in_file(file: File, header: &Header) -> io::Result<Self> {
        Writer::new(Sink::new(file), header).map(Self::new)
    }

    fn new(writer: Writer<Sink>) -> Self {
        Self(Mutex::new(State {
            writer,
            failure: None,
            samples: 0,
            notices: None,
            task_events: Vec::new(),
        }))
    }

    pub fn batch(&self, batch: &mut BatchBuffer) {
        if let Some((cpu, notices)) = &mut self.lock().notices {
            let samples = batch.records().map(|record| Sample::new(cpu, &record));
            notices.extend(samples.filter_map(|sample| Notice::of_sample(&sample)));
        }
        // The checksum is computed before the lock is taken.
        let (samples, sealed) = (batch.len() as u64, batch.seal());
        self.write(samples, |writer| writer.write_sealed(sealed));
    }

    pub fn event(&self, event: impl Into<Event>) {
        let event = event.into();
        if let Some((_, notices)) = &mut self.lock().notices {
            notices.extend(Notice::of_event(&event));
        }
        if is_about_code(&event) {
            self.lock().task_events.push(event.clone());
        }
        self.write(0, |writer| writer.write_event(event));
    }

    /// Writes the events that a compressed trace holds back.
    pub fn flush(&self) {
        self.write(0, Writer::flush);
    }

    /// From now on, keeps what tracking allocations needs to know of the samples and events.
    pub fn keep_notices(&self, cpu: Cpu) {
        self.lock().notices = Some((cpu, Vec::new()));
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        let mut state = self.lock();
        (state.notices.as_mut()).map_or_else(Vec::new, |(_, notices)| std::mem::take(notices))
    }

    /// The events since the last call that start or end an address space, or may map a binary.
    pub fn take_task_events(&self) -> Vec<Event> {
        std::mem::take(&mut self.lock().task_events)
    }

    pub fn has_failed(&self) -> bool {
        self.lock().failure.is_some()
    }

    /// Gives the number of samples in the trace, and why writing failed if it did.
    pub fn close(self) -> (u64, Option<io::Error>) {
        let mut state = self.lock();
        (state.samples, state.failure.take())
    }

    fn write(&self, samples: u64, write: impl FnOnce(&mut Writer<Sink>) -> io::Result<()>) {
        let mut state = self.lock();
        if state.failure.is_none() {
            match write(&mut state.writer) {
                Ok(()) => state.samples += samples,
                Err(error) => state.failure = Some(error),
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
