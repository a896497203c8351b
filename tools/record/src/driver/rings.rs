// SPDX-License-Identifier: MIT OR GPL-2.0

//! Copies the rings to the trace. A sample is never decoded.

use std::mem::offset_of;
use std::thread;

use ibs_client::abi::{ibs_fetch, ibs_op, ibs_stack, pebs_record};
use ibs_client::{Engine, Item, Recording, RecordingRing, Samples};
use ibs_trace::{BatchBuffer, Stack};
use rustix::io::Errno;

use crate::cpus::CpuList;
use crate::error::Error;
use crate::kernel::KernelAddresses;
use crate::output::Output;

/// The bytes that are taken from a ring at a time, and the records that are worth a write. A batch
/// of this size is still in the cache when the kernel copies it.
const STEP: usize = 128 << 10;
const BATCH: usize = 1000;

const OP: usize = Engine::Op.record_size();
const FETCH: usize = Engine::Fetch.record_size();
const PEBS: usize = Engine::Pebs.record_size();

/// The rings of a recording.
#[derive(Default)]
pub struct Rings {
    nodes: Vec<Node>,
    tasks: Node,
    /// The CPUs that have a ring.
    pub cpus: Vec<u32>,
    may_use_threads: bool,
    /// One thread has not kept up, so each node now has its own.
    pub uses_threads: bool,
}

/// The rings of one NUMA node.
struct Node {
    cpus: CpuList,
    /// Each with the bytes of it that this pass has yet to take.
    rings: Vec<(RecordingRing, usize)>,
    batches: Batches,
}

/// The samples that have left the rings, and are yet to be written.
struct Batches {
    op: BatchBuffer,
    fetch: BatchBuffer,
    pebs: BatchBuffer,
    kernel: KernelAddresses,
}

impl Rings {
    /// Maps the task ring, and the rings of `cpus`.
    ///
    /// A lossless recording gets no threads: it could make them wait for the reader that they are.
    pub fn map(recording: &mut Recording, cpus: &CpuList, lossless: bool) -> Result<Self, Error> {
        let (mut nodes, mut mapped) = (Vec::new(), Vec::new());
        for cpus in cpus.by_node() {
            let mut rings = Vec::new();
            for cpu in cpus.iter() {
                match recording.map_cpu(cpu) {
                    // The CPU was plugged in after the recording had started.
                    Err(error) if error.raw_os_error() == Some(Errno::NXIO.raw_os_error()) => {
                        continue
                    }
                    ring => rings.push(ring?),
                }
                mapped.push(cpu);
            }
            nodes.push(Node::new(cpus, rings));
        }
        mapped.sort_unstable();
        Ok(Self {
            may_use_threads: nodes.len() > 1 && !lossless,
            uses_threads: false,
            nodes,
            tasks: Node::new(CpuList::default(), vec![recording.map_tasks()?]),
            cpus: mapped,
        })
    }

    /// Writes what is queued now.
    pub fn drain(&mut self, output: &Output) {
        self.uses_threads |= self.may_use_threads && self.nodes.iter().any(Node::is_behind);
        // A mapping is reported just after its sample. So the task ring has those of the samples
        // that are marked now, and they reach the file first.
        self.nodes.iter_mut().for_each(Node::mark);
        self.drain_tasks(output);
        if !self.uses_threads || !self.drain_in_threads(output) {
            self.nodes.iter_mut().for_each(|node| node.drain(output));
        }
        // The last samples may have got theirs only meanwhile.
        self.drain_tasks(output);
    }

    fn drain_tasks(&mut self, output: &Output) {
        self.tasks.mark();
        self.tasks.drain(output);
    }

    /// Drains each node from one of its own CPUs. Says whether every thread could be started.
    ///
    /// The threads last for one pass, because all rings share one descriptor to wait on.
    fn drain_in_threads(&mut self, output: &Output) -> bool {
        thread::scope(|scope| {
            self.nodes.iter_mut().all(|node| {
                let drain = move || {
                    node.cpus.move_here();
                    node.drain(output);
                };
                thread::Builder::new().spawn_scoped(scope, drain).is_ok()
            })
        })
    }
}

impl Default for Node {
    fn default() -> Self {
        Self::new(CpuList::default(), Vec::new())
    }
}

impl Node {
    fn new(cpus: CpuList, rings: Vec<RecordingRing>) -> Self {
        let batches = Batches {
            op: BatchBuffer::new(Engine::Op),
            fetch: BatchBuffer::new(Engine::Fetch),
            pebs: BatchBuffer::new(Engine::Pebs),
            kernel: KernelAddresses::default(),
        };
        Self {
            cpus,
            rings: rings.into_iter().map(|ring| (ring, 0)).collect(),
            batches,
        }
    }

    /// The recorder is woken when a ring is a quarter full, so it should never find one half full.
    fn is_behind(&self) -> bool {
        (self.rings.iter()).any(|(ring, _)| ring.queued() > ring.size() / 2)
    }

    /// Ends this pass at what is queued now, so that no ring starves the others.
    fn mark(&mut self) {
        (self.rings.iter_mut()).for_each(|(ring, left)| *left = ring.queued());
    }

    fn drain(&mut self, output: &Output) {
        for (ring, left) in &mut self.rings {
            while *left > 0 {
                let taken = ring.drain(STEP.min(*left), |item| match item {
                    Item::Samples(samples) => self.batches.add(samples),
                    Item::Event(event) => output.event(event),
                    _ => {}
                });
                *left = left.saturating_sub(taken.max(1));
                self.batches.write(BATCH, output);
            }
        }
        self.batches.write(1, output);
    }
}

impl Batches {
    fn add(&mut self, samples: Samples<'_>) {
        let kernel = &mut self.kernel;
        match samples.engine() {
            Engine::Op => self.op.extend(samples.arrays().inspect(|op: &&[u8; OP]| {
                kernel.note([
                    word(op, offset_of!(ibs_op, op_rip)),
                    word(op, offset_of!(ibs_op, dc_lin_ad)),
                    word(op, offset_of!(ibs_op, br_target)),
                ])
            })),
            Engine::Fetch => self
                .fetch
                .extend(samples.arrays().inspect(|fetch: &&[u8; FETCH]| {
                    kernel.note([word(fetch, offset_of!(ibs_fetch, fetch_lin_ad))])
                })),
            _ => self
                .pebs
                .extend(samples.arrays().inspect(|pebs: &&[u8; PEBS]| {
                    kernel.note([
                        word(pebs, offset_of!(pebs_record, ip)),
                        word(pebs, offset_of!(pebs_record, data_address)),
                    ])
                })),
        }
        if let Some(stacks) = samples.stack_bytes() {
            let batch = match samples.engine() {
                Engine::Op => &mut self.op,
                Engine::Fetch => &mut self.fetch,
                _ => &mut self.pebs,
            };
            batch.extend_stacks(stacks.inspect(|stack| note_kernel_frames(kernel, stack)));
        }
    }

    /// Writes each batch that has at least so many `records`, or is full of stacks.
    fn write(&mut self, records: usize, output: &Output) {
        for batch in [&mut self.op, &mut self.fetch, &mut self.pebs] {
            if batch.len() >= records || batch.is_full() {
                output.batch(batch, &mut self.kernel);
                batch.clear();
            }
        }
    }
}

#[inline]
fn note_kernel_frames(kernel: &mut KernelAddresses, stack: &[u8]) {
    #[cold]
    fn note(kernel: &mut KernelAddresses, stack: &[u8]) {
        // A return address can be the first of the next function, and its call is before that.
        let frames = Stack::from_bytes(stack)
            .into_iter()
            .flat_map(Stack::kernel_frames);
        for (index, frame) in frames.enumerate() {
            kernel.note([frame.wrapping_sub((index > 0).into())]);
        }
    }

    const COUNT: usize = offset_of!(ibs_stack, kernel_frames);
    if stack.get(COUNT..COUNT + size_of::<u16>()) != Some(&[0, 0]) {
        note(kernel, stack);
    }
}

/// An address in a record. The driver zeroes one that is not valid, so it needs no decoding.
#[inline]
fn word<const SIZE: usize>(record: &[u8; SIZE], offset: usize) -> u64 {
    record[offset..]
        .first_chunk()
        .map_or(0, |&word| u64::from_ne_bytes(word))
}
