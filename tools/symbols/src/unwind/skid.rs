// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes a stack that of the sampled instruction.
//!
//! The interrupt comes some instructions after the sampled one, which is called skid. Meanwhile the
//! sampled function can have called others, or returned, and its caller can have called another.

use foldhash::{HashMap, HashSet};

use super::binaries::Link;
use super::frames::{Frame, FrameId, Instruction, Instructions};

/// The most frames that are taken to be newer than a function that has returned.
const MAX_NEWER_FRAMES: usize = 8;

/// An indirect call fits any function, so it is believed only of so many frames from the top.
const INDIRECT_FRAMES: usize = 2;

/// Functions are known here by their first address.
#[derive(Default)]
pub(super) struct Skid {
    /// How each frame can have called each function.
    links: HashMap<(FrameId, u64), Option<Link>>,
    /// The callers and callees that stacks have shown, in code that cannot be read.
    calls: HashSet<(u64, u64)>,
}

impl Skid {
    /// Puts `sampled` on top of `frames`, and drops those that cannot have been its callers.
    /// Returns false if that is all of them, because none fits.
    pub fn repair(
        &mut self,
        known: &Instructions,
        sampled: Frame,
        frames: &mut Vec<Frame>,
    ) -> bool {
        if let [callee, caller, ..] = frames[..] {
            let call = unread_call(&known[caller.id], &known[callee.id]);
            self.calls.extend(call);
        }
        let own = &known[sampled.id];
        let is_own =
            |frame: &Frame| frame.id == sampled.id || known[frame.id].is_in_function_of(own);
        let (newer, top) = if let Some(index) = frames.iter().position(is_own) {
            (index + 1, &[sampled][..])
        } else {
            match self.find_caller(known, own, frames) {
                Some((index, Link::Nested)) => (index, &[sampled, Frame::UNKNOWN][..]),
                Some((index, _)) => (index, &[sampled][..]),
                None => {
                    let had_none = frames.is_empty();
                    frames.splice(.., [sampled]);
                    return had_none;
                }
            }
        };
        frames.splice(..newer, top.iter().copied());
        true
    }

    /// The innermost frame that can have called `callee` a moment ago.
    fn find_caller(
        &mut self,
        known: &Instructions,
        callee: &Instruction,
        frames: &[Frame],
    ) -> Option<(usize, Link)> {
        let mut candidates = frames.iter().take(MAX_NEWER_FRAMES).enumerate();
        candidates.find_map(|(index, frame)| {
            let caller = &known[frame.id];
            // A chain of frame pointers lacks the caller of a function that has no frame yet. So a
            // sampled function that is known to call this one has probably not returned at all.
            let has_seen = |a, b| unread_call(a, b).is_some_and(|call| self.calls.contains(&call));
            if index == 0 && has_seen(callee, caller) && !has_seen(caller, callee) {
                return None;
            }
            let key = (frame.id, callee.function_for(caller).start);
            let link = (*self
                .links
                .entry(key)
                .or_insert_with(|| link(caller, callee)))?;
            (link != Link::Indirect || index < INDIRECT_FRAMES).then_some((index, link))
        })
    }
}

/// The functions of two instructions, if they have symbols but no binary.
fn unread_call(caller: &Instruction, callee: &Instruction) -> Option<(u64, u64)> {
    let entry =
        |of: &Instruction| Some(of.location.entry).filter(|&at| at != 0 && of.code.is_none());
    entry(caller).zip(entry(callee))
}

/// How the calls that led up to the instruction `caller` can have reached `callee`.
fn link(caller: &Instruction, callee: &Instruction) -> Option<Link> {
    let Some((code, address, calls)) = caller.decoded().filter(|_| !caller.is_signal()) else {
        // Without its code, as in the kernel, a frame is believed unless it has only just begun.
        let location = &caller.location;
        let is_at_entry = location.address.is_some_and(|at| at.0 == location.entry);
        return (!is_at_entry || caller.is_signal()).then_some(Link::Direct);
    };
    let callee = callee.function_for(caller);
    // The call that is under way can have led to the function too, if that ended in a jump. Of the
    // calls that have returned, an indirect one counts only if no other followed it.
    let under_way = caller.call().map(|target| (target, false));
    let returned = calls.before(address).into_iter();
    let returned = returned.map(|(target, between)| (target, between == 0));
    let links = |(target, is_latest): (_, bool)| {
        let link = code.link(target, &callee);
        link.filter(|&link| is_latest || link != Link::Indirect)
    };
    let (latest, earlier): (Vec<_>, Vec<_>) = returned.chain(under_way).partition(|call| call.1);
    let best = latest.into_iter().filter_map(links).max();
    best.or_else(|| earlier.into_iter().find_map(links))
}
