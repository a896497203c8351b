// SPDX-License-Identifier: MIT OR GPL-2.0

//! What call stacks change in the periods and ring sizes that the recorder chooses.

use ibs_client::{abi, Engine};
use ibs_trace::CallGraph;

/// The bytes of a usual stack, without its copy.
const USUAL_FRAMES: usize = 160;
/// The bytes of a sample and its registers, at most.
const LONGEST_SAMPLE: u32 = 384;
/// The default rings are this many times their size without stacks.
const RING_FACTOR: u32 = 4;
const PAGE: u32 = 4096;

/// How many samples without a stack take as much room as one with it.
pub fn weight(call_graph: Option<CallGraph>, engine: Engine) -> usize {
    let bytes = call_graph.map_or(0, |stacks| USUAL_FRAMES + stacks.copy_size as usize);
    1 + bytes / engine.record_size()
}

/// The size of a ring that would have `size` bytes without stacks, by default or as `is_chosen` by the user.
pub fn ring_size(call_graph: Option<CallGraph>, size: u32, is_chosen: bool) -> u32 {
    let Some(stacks) = call_graph else {
        return size;
    };
    let frames = 2 * size_of::<u64>() as u32 * stacks.max_frames.min(abi::IBS_MAX_FRAMES);
    let longest = (LONGEST_SAMPLE + frames).saturating_add(stacks.copy_size);
    // The driver wants room for four of the longest records.
    let least = (4 * longest.min(abi::IBS_MAX_STACK_RECORD_SIZE)).next_multiple_of(PAGE);
    let factor = if is_chosen { 1 } else { RING_FACTOR };
    least.max(size.saturating_mul(factor))
}

#[cfg(test)]
mod tests {
    use ibs_core::recording::stacks::StackOptions;

    use super::*;

    #[test]
    fn the_smallest_ring_holds_four_of_the_drivers_longest_records() {
        for (frame_pointers, max_frames, copy_size) in [
            (true, 1, 0),
            (true, 1024, 64),
            (false, 1, 656),
            (false, 127, 8192),
            (false, 127, 65528),
        ] {
            let mut stacks = CallGraph::dwarf(copy_size);
            (stacks.frame_pointers, stacks.max_frames) = (frame_pointers, max_frames);
            let flags = u32::from(frame_pointers) * abi::IBS_FRAME_POINTERS;
            let config = abi::ibs_stack_config {
                flags,
                max_frames,
                copy_size,
                ..Default::default()
            };
            let longest = 8 * StackOptions::new(&config).unwrap().record_words();
            assert!(
                ring_size(Some(stacks), PAGE, true) as usize >= 4 * longest,
                "{stacks:?}"
            );
        }
    }

    #[test]
    fn only_a_default_ring_grows() {
        let (fp, dwarf) = (CallGraph::frame_pointers(), CallGraph::dwarf(8192));
        let sizes = [
            (None, false),
            (Some(fp), false),
            (Some(dwarf), true),
            (Some(dwarf), false),
        ];
        let sizes = sizes.map(|(stacks, is_chosen)| ring_size(stacks, 1 << 20, is_chosen) >> 20);
        assert_eq!(sizes, [1, 4, 1, 4]);
    }
}
