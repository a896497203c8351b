// SPDX-License-Identifier: MIT OR GPL-2.0

//! Unwinds a real program at every instruction, and compares with the calls that it was seen to make.

mod steps;

use ibs_symbols::Truncation;
use ibs_trace::CallGraph;
use steps::{Run, Step};

const DWARF: CallGraph = CallGraph::dwarf(16384);
const FP: CallGraph = CallGraph::frame_pointers();
const WITH_POINTERS: &str = "-O2 -fno-omit-frame-pointer";
const WITHOUT_POINTERS: &str = "-O2 -fomit-frame-pointer";

/// Frame pointers with neither registers nor a copy, as `perf record -g` stores them.
fn only_pointers() -> CallGraph {
    let mut mode = FP;
    mode.copy_size = 0;
    mode
}

fn up_to_main(mut frames: Vec<String>) -> Vec<String> {
    let main = frames.iter().position(|name| name == "main");
    // Where `main` is missing, it is in the gap before the C library's frame.
    let gap = frames.iter().rposition(|name| name == "[unknown]");
    let is_before_libc = |&gap: &usize| frames.len() == gap + 2 && frames[gap + 1].contains("libc");
    let last = main.or(gap.filter(is_before_libc));
    frames.truncate(last.map_or(usize::MAX, |index| index + 1));
    frames
}

/// Whether `found` is `truth`, but for the frames that it says are missing.
fn is_honest(found: &[String], truth: &[String], is_truncated: bool) -> bool {
    match (found, truth) {
        ([], _) => is_truncated || truth.is_empty(),
        (_, []) => false,
        ([gap, rest @ ..], _) if gap == "[unknown]" => {
            (1..=truth.len()).any(|skipped| is_honest(rest, &truth[skipped..], is_truncated))
        }
        ([a, found @ ..], [b, truth @ ..]) => a == b && is_honest(found, truth, is_truncated),
    }
}

/// Samples each step, with the interrupt `skid` steps later. No stack may be wrong. Returns the
/// share that are whole.
#[track_caller]
fn whole_share(run: &Run, mode: CallGraph, skid: usize) -> f64 {
    let (mut namer, mut whole) = (run.namer(), 0);
    assert!(run.steps.len() > 100);
    for (sampled, interrupted) in run.steps.iter().zip(&run.steps[skid..]) {
        let mut truth = namer.truth(sampled);
        let (found, truncated) = namer.unwind(sampled.ip, &interrupted.stored(mode));
        let mut found = up_to_main(found);
        // Nothing tells which of a function's nested calls was the one that ran a moment ago.
        if skid > 0 {
            truth.dedup();
            found.dedup();
        }
        assert!(
            is_honest(&found, &truth, truncated.is_some()),
            "{mode:?}, skid {skid}, from {:?}: {found:?} {truncated:?} in place of {truth:?}",
            namer.truth(interrupted)
        );
        whole += usize::from(found == truth && truncated.is_none());
    }
    whole as f64 / (run.steps.len() - skid) as f64
}

fn step_in<'a>(run: &'a Run, callers: &[&str]) -> &'a Step {
    let mut namer = run.namer();
    let mut steps = run.steps.iter();
    steps.find(|step| namer.truth(step) == callers).unwrap()
}

#[test]
fn a_copy_is_unwound_at_every_instruction() {
    let only_debug_frame = "-O2 -fno-asynchronous-unwind-tables -no-pie";
    for flags in [WITHOUT_POINTERS, "-O0", only_debug_frame] {
        assert_eq!(
            whole_share(&Run::new("own", flags), DWARF, 0),
            1.0,
            "{flags}"
        );
    }
}

#[test]
fn a_copy_is_unwound_through_the_plt_the_dynamic_linker_and_qsort() {
    let run = Run::new("library", WITHOUT_POINTERS);
    assert_eq!(whole_share(&run, DWARF, 0), 1.0);
    let mut namer = run.namer();
    let mut stacks = run
        .steps
        .iter()
        .map(|s| namer.unwind(s.ip, &s.stored(DWARF)).0);
    let deepest = stacks.rfind(|stack| stack[0] == "leaf").unwrap();
    assert_eq!(
        [&deepest[1], deepest.last().unwrap()],
        ["compare", "_start"]
    );
}

#[test]
fn frame_pointers_lose_no_caller_of_a_leaf_a_prologue_or_an_epilogue() {
    for flags in [WITH_POINTERS, "-O0"] {
        let run = Run::new("own", flags);
        assert_eq!(whole_share(&run, FP, 0), 1.0, "{flags}");
        // Without a copy, the caller is known from its own call, if that is direct. That of
        // `main` is not.
        assert!(whole_share(&run, only_pointers(), 0) > 0.9, "{flags}");
    }
}

#[test]
fn frame_pointers_say_where_code_without_them_hides_frames() {
    let own = Run::new("own", WITHOUT_POINTERS);
    let library = Run::new("library", WITH_POINTERS);
    for (run, mode) in [(&own, FP), (&own, only_pointers()), (&library, FP)] {
        assert!(whole_share(run, mode, 0) < 1.0);
    }

    // Without a copy, a call through the PLT is taken to have led straight to the library's
    // function. That can pass over a frame, but must never add one.
    let mut namer = library.namer();
    for step in &library.steps {
        let found = up_to_main(namer.unwind(step.ip, &step.stored(only_pointers())).0);
        let mut truth = namer.truth(step).into_iter();
        let mut named = found.iter().filter(|&name| name != "[unknown]");
        assert!(
            named.all(|name| truth.any(|real| real == *name)),
            "{found:?}"
        );
    }
}

#[test]
fn a_late_interrupt_gives_the_stack_of_the_sampled_instruction() {
    for (flags, mode) in [(WITHOUT_POINTERS, DWARF), (WITH_POINTERS, FP)] {
        let run = Run::new("own", flags);
        for skid in 1..=6 {
            let whole = whole_share(&run, mode, skid);
            assert!(whole > 0.9, "{whole} with {flags} and a skid of {skid}");
        }
    }
}

#[test]
fn a_signal_handler_has_the_interrupted_function_as_its_caller() {
    let run = Run::new("signal", WITH_POINTERS);
    let step = step_in(&run, &["leaf", "on_fault"]);
    let past_trampoline = |mode| {
        let (found, truncated) = run.namer().unwind(step.ip, &step.stored(mode));
        assert_eq!(
            (&found[..2].join(" ")[..], truncated),
            ("leaf on_fault", None)
        );
        up_to_main(found).split_off(3)
    };
    assert_eq!(past_trampoline(DWARF), ["faults", "interrupted", "main"]);
    // The address of the interrupted instruction is in the signal's frame, which is not copied.
    assert_eq!(past_trampoline(FP), ["[unknown]", "interrupted", "main"]);
}

#[test]
fn a_stack_that_is_cut_short_says_why() {
    let run = Run::new("own", WITH_POINTERS);
    let step = step_in(&run, &["recurse", "recurse", "recurse", "own", "main"]);
    let why = |step: &Step, mode| run.namer().unwind(step.ip, &step.stored(mode)).1;
    let mut shallow = FP;
    shallow.max_frames = 2;
    assert_eq!(why(step, shallow), Some(Truncation::TooDeep));
    assert_eq!(
        why(step, CallGraph::dwarf(16)),
        Some(Truncation::BeyondCopy)
    );

    let mut overwritten = step.clone();
    overwritten.stack.fill(0x41);
    assert_eq!(why(&overwritten, DWARF), Some(Truncation::Broken));
    assert_eq!(
        run.namer().unwind(step.ip, &[]).1,
        Some(Truncation::NotRecorded)
    );

    let elsewhere = run.namer().unwind(0x1000, &step.stored(DWARF));
    assert_eq!(
        elsewhere,
        (vec!["[unknown]".into()], Some(Truncation::Skid))
    );

    let bare = Run::new("own", WITHOUT_POINTERS);
    let step = step_in(&bare, &["recurse", "recurse", "own", "main"]);
    let why = |mode| bare.namer().unwind(step.ip, &step.stored(mode)).1;
    assert_eq!(why(only_pointers()), Some(Truncation::NoFramePointer));
    std::fs::remove_file(bare.dir.path().join("stepped")).unwrap();
    assert_eq!(why(DWARF), Some(Truncation::NoUnwindTable));
}

#[test]
fn no_content_of_a_stack_keeps_the_unwinder_from_ending() {
    let run = Run::new("library", WITHOUT_POINTERS);
    let (mut namer, mut random) = (run.namer(), 1u64);
    let mut pick = |count: usize| {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
        (random >> 33) as usize % count
    };
    for step in &run.steps {
        // Addresses of code and of the stack lead further astray than random bytes do.
        let mut broken = step.clone();
        let mut value = || {
            let other = &run.steps[pick(run.steps.len())];
            [
                other.ip,
                other.registers[pick(16)],
                step.registers[7],
                u64::MAX,
            ][pick(4)]
        };
        broken.registers[..7].fill_with(&mut value);
        for word in broken.stack.chunks_exact_mut(8) {
            word.copy_from_slice(&value().to_le_bytes());
        }
        for mode in [DWARF, FP] {
            let (found, _) = namer.unwind(step.ip, &broken.stored(mode));
            assert!(found.len() <= 1024 && found[0] == namer.truth(step)[0]);
        }
    }
}
