// SPDX-License-Identifier: MIT OR GPL-2.0

//! The trace file.

use std::fs::File;
use std::io;
use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ibs_core::cpu::Cpu;
use ibs_heap::Notice;
use ibs_trace::{BatchBuffer, Coverage, Event, Header, Sample, Writer};

use crate::destination::{Backup, Destination, Sink};
use crate::error::Error;
use crate::kallsyms::SortedLines;
use crate::kernel::{KernelAddresses, KernelNames};

/// A trace that several threads may write to. Nothing is written after its first failure.
pub struct Output {
    /// If allocations are tracked: the CPU of the samples, which must then be decoded.
    heap_cpu: Option<Cpu>,
    state: Mutex<State>,
}

struct State {
    writer: Writer<Sink>,
    failure: Option<io::Error>,
    coverage: Coverage,
    kernel: KernelNames,
    /// What tracking allocations needs to know of the samples and events, until it is taken.
    notices: Vec<Notice>,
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
        let state = State {
            writer,
            failure: None,
            coverage: Coverage::default(),
            kernel: KernelNames::default(),
            notices: Vec::new(),
            task_events: Vec::new(),
        };
        Self {
            heap_cpu: None,
            state: Mutex::new(state),
        }
    }

    /// From now on, writes the symbols in `lines` that a batch needs.
    pub fn name_kernel(&mut self, lines: SortedLines) {
        self.lock().kernel = KernelNames::new(lines);
    }

    /// From now on, keeps what tracking allocations needs to know of the samples and events.
    pub fn keep_notices(&mut self, cpu: Cpu) {
        self.heap_cpu = Some(cpu);
    }

    /// Writes `batch`, whose addresses `kernel` has noted. Their symbols go first, so that a trace
    /// has them wherever it ends.
    pub fn batch(&self, batch: &mut BatchBuffer, kernel: &mut KernelAddresses) {
        // Decoding and the checksum come before the lock is taken.
        let mut notices = Vec::new();
        if let Some(cpu) = &self.heap_cpu {
            let samples = batch.records().map(|record| Sample::new(cpu, &record));
            notices.extend(samples.filter_map(|sample| Notice::of_sample(&sample)));
        }
        let sealed = batch.seal();
        let mut state = self.lock();
        state.notices.append(&mut notices);
        for symbols in state.kernel.events(kernel.new.drain(..)) {
            state.write(|writer| writer.write_event(symbols));
        }
        state.write(|writer| writer.write_sealed(sealed));
    }

    pub fn event(&self, event: impl Into<Event>) {
        let (event, mut state) = (event.into(), self.lock());
        if self.heap_cpu.is_some() {
            state.notices.extend(Notice::of_event(&event));
        }
        if is_about_code(&event) {
            state.task_events.push(event.clone());
        }
        state.coverage.add(&event);
        state.write(|writer| writer.write_event(event));
    }

    /// Writes the events that a compressed trace holds back.
    pub fn flush(&self) {
        self.lock().write(Writer::flush);
    }

    pub fn take_notices(&self) -> Vec<Notice> {
        take(&mut self.lock().notices)
    }

    /// What has come since the last call and may need names: the events that start or end an address
    /// space or may map a binary, and the sampled kernel addresses that have got no symbol.
    pub fn take_unnamed(&self) -> (Vec<Event>, Vec<u64>) {
        let state = &mut *self.lock();
        (
            take(&mut state.task_events),
            take(&mut state.kernel.unnamed),
        )
    }

    pub fn has_failed(&self) -> bool {
        self.lock().failure.is_some()
    }

    /// Gives the number of samples that a reader will find, what the recording has missed, and why
    /// writing failed if it did.
    pub fn close(self) -> (u64, Coverage, Option<io::Error>) {
        let state = &mut *self.lock();
        let samples = state.writer.records_written();
        (samples, take(&mut state.coverage), state.failure.take())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn write(&mut self, write: impl FnOnce(&mut Writer<Sink>) -> io::Result<()>) {
        if self.failure.is_none() {
            self.failure = write(&mut self.writer).err();
        }
    }
}
