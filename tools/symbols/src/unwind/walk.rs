// SPDX-License-Identifier: MIT OR GPL-2.0

//! Finds the user frames that were on the stack when the interrupt came.

use ibs_trace::{Stack, StackEnd};

use super::binaries::Link;
use super::calls::Target;
use super::frames::{Frame, Instruction, Task};
use super::registers::Registers;
use super::truncation::Truncation;

/// The most frames that are unwound from a copy of the stack.
const MAX_FRAMES: usize = 1024;

/// Whether the outermost frame was reached, or why not.
pub(super) type Outcome = Result<(), Truncation>;

/// What the recorder says of a walk that it made.
pub(super) fn recorded(end: StackEnd) -> Outcome {
    match end {
        StackEnd::Complete | StackEnd::Unknown => Ok(()),
        StackEnd::TooDeep => Err(Truncation::TooDeep),
        StackEnd::Unreadable | StackEnd::Broken => Err(Truncation::Broken),
        _ => Err(Truncation::NotRecorded),
    }
}

pub(super) struct Walk<'w, 'a, 'b> {
    pub task: &'w mut Task<'a, 'b>,
    /// The frames so far, the innermost first.
    pub frames: &'w mut Vec<Frame>,
}

impl Walk<'_, '_, '_> {
    pub fn user(&mut self, stack: Stack) -> Outcome {
        let Some(ip) = stack.user_frames().next() else {
            return recorded(stack.user_end());
        };
        self.frames.push(self.task.running(Some(ip)));
        if stack.user_end() != StackEnd::NotWalked {
            return self.frame_pointers(stack);
        }
        let mut registers = Registers::new(stack).ok_or(Truncation::NotRecorded)?;
        while self.step(&mut registers)? {}
        Ok(())
    }

    fn last(&self) -> &Instruction {
        let last = self.frames.last().copied();
        self.task.instruction(last.unwrap_or(Frame::UNKNOWN))
    }

    /// Adds the caller of the last frame, and gives `registers` its values. False if there is none.
    fn step(&mut self, registers: &mut Registers) -> Result<bool, Truncation> {
        let is_signal = self.last().is_signal();
        let caller = match &self.last().row {
            _ if self.last().is_outermost() => return Ok(false),
            Some(row) => row.caller(registers)?,
            None => (self.without_table(registers)).ok_or(Truncation::NoUnwindTable)?,
        };
        let Some(ip @ 1..) = caller.ip() else {
            return Ok(false);
        };
        if self.frames.len() >= MAX_FRAMES {
            return Err(Truncation::TooDeep);
        }
        if !self.task.has_code(ip - u64::from(!is_signal)) {
            return Err(Truncation::Broken);
        }
        self.frames.push(match is_signal {
            true => self.task.running(Some(ip)),
            false => self.task.returning_to(ip),
        });
        *registers = caller;
        Ok(true)
    }

    /// The caller's registers, for code that has no call frame information. Assembly and PLT stubs
    /// seldom push anything, and generated code usually keeps a frame pointer.
    fn without_table<'r>(&mut self, own: &Registers<'r>) -> Option<Registers<'r>> {
        let last = *self.frames.last()?;
        let mut is_called_by = |caller: &Registers| {
            let callee = self.caller_frame(caller).and_then(|f| self.task.callee(f));
            let last = self.task.instruction(last);
            let is_last = |callee| last.is_in_function_of(self.task.instruction(callee));
            last.location.entry != 0 && callee.is_some_and(is_last)
        };
        let returned = own.after_return().filter(&mut is_called_by);
        returned.or_else(|| own.after_leave().filter(|c| self.caller_frame(c).is_some()))
    }

    fn caller_frame(&mut self, caller: &Registers) -> Option<Frame> {
        self.after_call(caller.ip()?)
    }

    /// The frame that returns to `address`, unless the code there shows that no call precedes it.
    fn after_call(&mut self, address: u64) -> Option<Frame> {
        if !self.task.has_code(address.checked_sub(1)?) {
            return None;
        }
        let frame = self.task.returning_to(address);
        let call = self.task.instruction(frame);
        let fits = (call.code.as_ref()).is_none_or(|(code, last)| code.may_end_call(*last));
        (fits || call.is_signal()).then_some(frame)
    }

    /// Adds the frames that the recorder found, and those that frame pointers skip.
    fn frame_pointers(&mut self, stack: Stack) -> Outcome {
        let mut skips_caller = self.last().omits_frame_pointer();
        if let Some(mut registers) = Registers::new(stack) {
            // The recorder's frames start with the caller of the function that owns this pointer.
            let pointer = registers.bp();
            skips_caller = loop {
                if registers.bp() == pointer && self.owns_frame_pointer(&registers) {
                    break false;
                }
                match self.step(&mut registers) {
                    Ok(true) => {}
                    Ok(false) => return Ok(()),
                    Err(_) if registers.bp() == pointer => break true,
                    // A function used the register for something else, and misled the recorder.
                    Err(_) => return self.end(Err(Truncation::NoFramePointer)),
                }
            };
        }
        for address in stack.user_frames().skip(1) {
            let is_misled = (self.last().row.as_ref()).is_some_and(|row| row.reuses_frame_pointer);
            if self.starts_thread() || (skips_caller && is_misled) {
                return self.end(Err(Truncation::NoFramePointer));
            }
            let frame = match skips_caller {
                true => self.after_call(address),
                false => (self.task.has_code(address.wrapping_sub(1)))
                    .then(|| self.task.returning_to(address)),
            };
            let Some(frame) = frame else {
                return self.end(Err(Truncation::Broken));
            };
            if skips_caller {
                self.add_skipped(frame);
            }
            self.frames.push(frame);
            skips_caller = self.last().omits_frame_pointer();
        }
        self.end(recorded(stack.user_end()))
    }

    /// Whether the last frame is the one that the frame pointer points to. Without a table there is
    /// no telling, and it is taken to be.
    fn owns_frame_pointer(&self, registers: &Registers) -> bool {
        let word = u64::from(registers.abi.word);
        let frame_end = registers.bp().map(|bp| bp.wrapping_add(2 * word));
        let row = self.last().row.as_ref();
        row.is_none_or(|row| row.has_frame_pointer || row.cfa(registers).ok() == frame_end)
    }

    /// Adds what lies between the last frame, which has no frame pointer, and `next`. The function
    /// that `next` called is known if that call is direct.
    fn add_skipped(&mut self, next: Frame) {
        let Some(frame) = self.task.callee(next) else {
            return self.frames.push(Frame::UNKNOWN);
        };
        let (last, skipped) = (self.last(), self.task.instruction(frame));
        // A function without calls, such as a PLT stub, jumped on to the one that is missing.
        let decoded = skipped.decoded();
        let Some((code, _, calls)) = decoded.filter(|(_, _, c)| !c.targets.is_empty()) else {
            return self.frames.push(Frame::UNKNOWN);
        };
        let callee = last.function_for(skipped);
        // A function that realigns its stack has a frame pointer for longer than its table shows.
        if last.is_in_function_of(skipped) && !calls.has_call_of(&callee) {
            return;
        }
        let may_be_call = |&call| {
            code.link(call, &callee)
                .is_some_and(|link| link != Link::Nested)
        };
        let calls_last = calls.has_call_of(&callee) || calls.targets.iter().any(may_be_call);
        if !calls_last || last.is_signal() {
            self.frames.push(Frame::UNKNOWN);
        }
        self.frames.push(frame);
    }

    /// Whether the last frame is the C library's call of `main` or of a thread's function. Frame
    /// pointers end there if the library has none. A stripped library gives it no name, but it
    /// calls through a pointer and never returns.
    fn starts_thread(&self) -> bool {
        let last = self.last();
        last.omits_frame_pointer()
            && last.call() == Some(Target::Indirect)
            && last.decoded().is_some_and(|(_, _, calls)| !calls.returns)
    }

    /// Judges a walk by frame pointers, which ended with `outcome`.
    fn end(&self, outcome: Outcome) -> Outcome {
        let name = |&frame| self.task.instruction(frame).location.function();
        let has_main = || self.frames.iter().any(|frame| name(frame) == Some("main"));
        match outcome {
            _ if self.last().is_outermost() || self.starts_thread() || has_main() => Ok(()),
            Err(Truncation::TooDeep) => outcome,
            _ if self.last().omits_frame_pointer() => Err(Truncation::NoFramePointer),
            _ => outcome,
        }
    }
}
