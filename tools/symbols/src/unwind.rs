// SPDX-License-Identifier: MIT OR GPL-2.0

//! Turns the stack that a trace stores for a sample into named frames. `docs/stacks.md` has the rules.

mod binaries;
mod calls;
mod cfi;
mod frames;
mod registers;
mod skid;
mod truncation;
mod walk;

use ibs_trace::{Sample, Stack};

use crate::location::Location;
use crate::symbolizer::Symbolizer;
use frames::{Frame, Instructions, Task};
use skid::Skid;
use walk::{Outcome, Walk};

pub use frames::FrameId;
pub use truncation::Truncation;

/// The calls that led to a sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CallStack {
    /// The sampled instruction, then the call of its function, and so on outwards.
    pub frames: Vec<FrameId>,
    /// Why the outermost frames are missing, if they are.
    pub truncated: Option<Truncation>,
}

/// Finds and names the frames of samples. Its memory grows with their distinct addresses.
///
/// ```
/// # use ibs_symbols::{Symbolizer, Unwinder};
/// # fn show(batch: ibs_trace::Batch, symbolizer: &mut Symbolizer) {
/// let mut unwinder = Unwinder::default();
/// for (sample, stored) in batch.samples().zip(batch.stacks()) {
///     for frame in unwinder.unwind(symbolizer, &sample, stored).frames {
///         println!("{:?}", unwinder.location(frame).function());
///     }
/// }
/// # }
/// ```
#[derive(Default)]
pub struct Unwinder {
    known: Instructions,
    skid: Skid,
    kernel: Vec<Frame>,
    user: Vec<Frame>,
}

impl Unwinder {
    /// The frames of `sample`, for which the trace has `stored`. Always pass the same `symbols`.
    pub fn unwind(
        &mut self,
        symbols: &mut Symbolizer,
        sample: &Sample,
        stored: Option<Stack>,
    ) -> CallStack {
        let (kernel, user) = (&mut self.kernel, &mut self.user);
        let mut task = Task {
            known: &mut self.known,
            symbols,
            sample: *sample,
        };
        let sampled = task.running(sample.ip);
        let Some(stack) = stored.filter(|_| !sample.guest) else {
            return CallStack {
                frames: vec![sampled.id],
                truncated: Some(Truncation::NotRecorded),
            };
        };

        kernel.clear();
        user.clear();
        let mut outcome = Walk {
            task: &mut task,
            frames: user,
        }
        .user(stack);
        // If a user instruction was sampled, any kernel frames were entered after it.
        if sample.kernel {
            let inner = kernel_frames(&mut task, stack, kernel);
            match inner {
                Err(_) if user.is_empty() => outcome = inner,
                Err(_) => kernel.push(Frame::UNKNOWN),
                Ok(()) => {}
            }
        }

        let top = if sample.kernel { kernel } else { user };
        if sample.ip.is_none() {
            top.insert(0, sampled);
        } else if top.is_empty() && !sample.kernel {
            top.push(sampled);
            outcome = outcome.and(Err(Truncation::NotRecorded));
        } else if !self.skid.repair(&self.known, sampled, top) && !sample.kernel {
            outcome = outcome.and(Err(Truncation::Skid));
        }
        let frames = self.kernel.iter().chain(&self.user);
        CallStack {
            frames: frames.map(|frame| frame.id).collect(),
            truncated: outcome.err(),
        }
    }

    /// The object, function, inlined functions and line of a frame. A caller's line is that of its
    /// call or, if frame pointers skipped the caller, the first line of its function.
    ///
    /// # Panics
    ///
    /// May panic if the id is from another unwinder.
    pub fn location(&self, frame: FrameId) -> &Location {
        &self.known[frame].location
    }
}

fn kernel_frames(task: &mut Task, stack: Stack, frames: &mut Vec<Frame>) -> Outcome {
    let mut addresses = stack.kernel_frames();
    frames.extend(addresses.next().map(|ip| task.running(Some(ip))));
    frames.extend(addresses.map(|address| task.returning_to(address)));
    walk::recorded(stack.kernel_end())
}
