// SPDX-License-Identifier: MIT OR GPL-2.0

//! The Firefox Profiler's processed profile: each thread's samples, with their times and stacks.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame as Address, FrameFlags, FrameInfo, Profile,
    ReferenceTimestamp, SamplingInterval, StackHandle, ThreadHandle, Timestamp,
};
use ibs_analysis::{Namer, Weight, Weights};
use ibs_symbols::FrameId;
use ibs_trace::{printable, Batch, Clock, Header, PrintableJson};

use crate::sink::{Context, Output, Sink};
use crate::stacks::{Frame, Stacks};

/// How far apart samples are put if the file has no clock.
const STEP_NS: u64 = 1_000_000;

#[derive(Default)]
struct Thread {
    /// The time of its last sample, and its name then.
    last: (u64, Option<usize>),
    /// The time, the stack and the weight of each.
    samples: Vec<(u64, u32, i32)>,
}

pub struct Firefox<'a> {
    out: Output<'a>,
    title: String,
    clock: Clock,
    weight: Weight,
    stacks: Stacks,
    /// By process and thread.
    threads: BTreeMap<(i32, i32), Thread>,
}

impl<'a> Firefox<'a> {
    pub fn new(out: Output<'a>, header: &Header, weight: Weight) -> Self {
        // The viewer calls any weight a number of samples.
        let mut title = String::from(match weight {
            Weight::Latency => "ibs, cycles of latency",
            Weight::Misses => "ibs, L1 misses",
            _ => "ibs",
        });
        if header.clock.tsc_khz == 0 {
            title += ", without true times";
        }
        if let Some(program) = header.command.first() {
            title += &format!(": {}", printable(program));
        }
        Self {
            out,
            title,
            clock: header.clock,
            weight,
            stacks: Stacks::default(),
            threads: BTreeMap::new(),
        }
    }

    /// The mean time between the samples of the busiest thread.
    fn interval(&self) -> SamplingInterval {
        let threads = self.threads.values();
        let busiest = threads.max_by_key(|thread| thread.samples.len());
        let mean = busiest.and_then(|thread| {
            let first = thread.samples.iter().map(|sample| sample.0).min()?;
            (thread.last.0 - first).checked_div(thread.samples.len() as u64 - 1)
        });
        SamplingInterval::from_nanos(mean.filter(|&ns| ns > 0).unwrap_or(STEP_NS))
    }
}

impl Sink for Firefox<'_> {
    fn write(&mut self, batch: &Batch, context: &mut Context) -> io::Result<()> {
        for (sample, stored) in batch.samples().zip(batch.stacks()) {
            let weight = Weights::of(&sample).get(self.weight);
            if weight == 0 {
                continue;
            }
            // This counts the sample towards its binary, for the warning if that is missing.
            context.namer().names(&sample);
            let [pid, tid] = [sample.pid, sample.tid].map(|id| id.unwrap_or(0).max(0));
            let thread = self.threads.entry((pid, tid)).or_default();
            let time = sample.tsc.and_then(|tsc| self.clock.elapsed_ns(tsc));
            let time = time.map_or(thread.last.0 + STEP_NS, |ns| ns.max(0) as u64);
            if time >= thread.last.0 {
                thread.last = (time, context.threads.of_sample(&sample));
            }
            let stack = self.stacks.add(&sample, stored, context.namer());
            let weight = weight.try_into().unwrap_or(i32::MAX);
            thread.samples.push((time, stack, weight));
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, context: &mut Context) -> io::Result<()> {
        let start =
            ReferenceTimestamp::from_millis_since_unix_epoch(self.clock.unix_ns as f64 / 1e6);
        let mut builder = Builder::new(Profile::new(&self.title, start, self.interval()));
        let at = Timestamp::from_nanos_since_reference;
        let mut processes = HashMap::default();
        for ((pid, tid), thread) in self.threads {
            let name = thread.last.1.map(|name| context.threads.text(name));
            let name = name.map_or_else(|| tid.to_string(), |name| printable(name).into());
            let profile = &mut builder.profile;
            let new_process = || profile.add_process(&name, pid as u32, at(0));
            let process = *processes.entry(pid).or_insert_with(new_process);
            if pid == tid {
                profile.set_process_name(process, &name);
            }
            let handle = profile.add_thread(process, tid as u32, at(0), pid == tid);
            profile.set_thread_name(handle, &name);
            builder.handles = HashMap::default();
            for (time, stack, weight) in thread.samples {
                let stack = builder.stack(handle, (&self.stacks, stack), context.namer());
                (builder.profile).add_sample(handle, at(time), stack, CpuDelta::ZERO, weight);
            }
        }
        serde_json::to_writer(PrintableJson(&mut self.out), &builder.profile)?;
        self.out.flush()
    }
}

/// Adds stacks to a profile, which has tables of its own for each thread.
struct Builder {
    profile: Profile,
    /// The categories of user code, of the kernel's, and of inlined code.
    colours: [CategoryHandle; 3],
    /// The functions of each frame, the outermost first.
    frames: HashMap<Option<FrameId>, Vec<FrameInfo>>,
    /// The stack of each node, in the current thread.
    handles: HashMap<u32, Option<StackHandle>>,
}

impl Builder {
    fn new(mut profile: Profile) -> Self {
        // Otherwise the viewer would ask a server for names.
        profile.set_symbolicated(true);
        let colours = [
            ("User", CategoryColor::Yellow),
            ("Kernel", CategoryColor::Orange),
            ("Inlined", CategoryColor::Green),
        ];
        Self {
            colours: colours.map(|(name, colour)| profile.add_category(name, colour)),
            profile,
            frames: HashMap::default(),
            handles: HashMap::default(),
        }
    }

    fn stack(
        &mut self,
        thread: ThreadHandle,
        (stacks, index): (&Stacks, u32),
        namer: &Namer,
    ) -> Option<StackHandle> {
        let is_new = |(index, _): &(u32, _)| !self.handles.contains_key(index);
        let new = Vec::from_iter(stacks.outwards(index).take_while(is_new));
        for (index, node) in new.into_iter().rev() {
            let mut stack = node.caller.and_then(|caller| self.handles[&caller]);
            let profile = &mut self.profile;
            let describe = || functions(Frame::new(node.frame, namer), self.colours, profile);
            for function in self.frames.entry(node.frame).or_insert_with(describe) {
                let frame = profile.intern_frame(thread, function.clone());
                stack = Some(profile.intern_stack(thread, stack, frame));
            }
            self.handles.insert(index, stack);
        }
        self.handles[&index]
    }
}

fn functions(frame: Frame, colours: [CategoryHandle; 3], profile: &mut Profile) -> Vec<FrameInfo> {
    let [user, kernel, inlined] = colours;
    let own = if frame.is_kernel { kernel } else { user };
    let lines = frame.lines.iter().rev().enumerate();
    Vec::from_iter(lines.map(|(depth, line)| FrameInfo {
        frame: Address::Label(profile.intern_string(&line.function)),
        category_pair: if depth == 0 { own } else { inlined }.into(),
        flags: FrameFlags::empty(),
    }))
}
