// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options of `ibs record` that ask for call stacks.

use ibs_client::abi::{IBS_MAX_FRAMES, IBS_MAX_STACK_COPY};
use ibs_record::CallGraph;

use crate::number;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Give each sample its call stack, by frame pointers unless --call-graph says otherwise
    #[arg(short = 'g')]
    stacks: bool,

    /// How to take call stacks: fp[,DEPTH] follows frame pointers, up to 127 of them; dwarf[,SIZE]
    /// copies 8k of the stack, for programs that have none
    #[arg(long, value_name = "MODE", value_parser = parse)]
    call_graph: Option<CallGraph>,
}

impl From<Args> for Option<CallGraph> {
    fn from(args: Args) -> Self {
        (args.call_graph).or(args.stacks.then(CallGraph::frame_pointers))
    }
}

fn parse(text: &str) -> Result<CallGraph, String> {
    let (mode, limit) = text
        .split_once(',')
        .map_or((text, None), |(mode, limit)| (mode, Some(limit)));
    let limit = |name, default, max| match limit.map_or(Ok(default), number::parse::<u32>)? {
        limit if (1..=max).contains(&limit) => Ok(limit),
        _ => Err(format!("the {name} must be from 1 to {max}")),
    };
    match mode.trim().to_ascii_lowercase().as_str() {
        "fp" => {
            let mut call_graph = CallGraph::frame_pointers();
            call_graph.max_frames = limit("depth", call_graph.max_frames, IBS_MAX_FRAMES)?;
            Ok(call_graph)
        }
        "dwarf" => {
            let size = limit("size", CallGraph::DEFAULT_COPY_SIZE, IBS_MAX_STACK_COPY + 8)?;
            // The largest size may be typed as 64k.
            Ok(CallGraph::dwarf(
                size.next_multiple_of(8).min(IBS_MAX_STACK_COPY),
            ))
        }
        _ => Err("expected fp, fp,DEPTH, dwarf or dwarf,SIZE".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_is_written_as_for_perf() {
        assert_eq!(parse("fp"), Ok(CallGraph::frame_pointers()));
        assert_eq!(parse("FP,32").map(|mode| mode.max_frames), Ok(32));
        for (text, size) in [
            ("dwarf", 8192),
            (" Dwarf, 16k", 16384),
            ("dwarf,1001", 1008),
            ("dwarf,65528", 65528),
            ("dwarf,64k", 65528),
        ] {
            assert_eq!(parse(text), Ok(CallGraph::dwarf(size)), "{text}");
        }
        for text in [
            "",
            "lbr",
            "fp,0",
            "fp,1025",
            "dwarf,",
            "dwarf,0",
            "dwarf,65k",
            "dwarf,8,8",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
