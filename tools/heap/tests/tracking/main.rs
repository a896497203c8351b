// SPDX-License-Identifier: MIT OR GPL-2.0

//! Real programs under the tracker, from their allocations to the report's table.

mod harness;

use std::sync::Once;
use std::time::Duration;

use harness::{build, check, Outcome, Run, FOLDER};
use ibs_heap::Untrackable;

const ALLOCATORS: [&str; 3] = ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"];

fn blocks(mode: &str) -> [&str; 2] {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| build("cc $FLAGS -O2 $PROGRAMS/blocks.c -o blocks"));
    ["blocks", mode]
}

/// The loader only warns of a library that it cannot find.
fn check_with_each_allocator(words: &[&str]) -> [Outcome; 3] {
    ALLOCATORS.map(|allocator| {
        build(&format!(
            "LD_PRELOAD={allocator} grep -q '/{allocator}' /proc/self/maps"
        ));
        check(words, allocator)
    })
}

#[test]
fn the_malloc_family_is_tracked() {
    check_with_each_allocator(&blocks("family"));
}

#[test]
fn samples_follow_reuse_and_realloc() {
    check_with_each_allocator(&blocks("reuse"));
}

#[test]
fn the_callers_of_a_wrapper_are_told_apart() {
    let rows = check(&blocks("callers"), "").report.allocations;
    let callers = rows.iter().map(|row| {
        let caller = row.site.location.frames[1].function.as_deref();
        (caller.unwrap(), row.blocks)
    });
    assert_eq!(Vec::from_iter(callers), [("left", 200), ("right", 100)]);
}

#[test]
fn mappings_are_split_replaced_and_moved() {
    check_with_each_allocator(&blocks("mappings"));
}

#[test]
fn a_pool_names_its_blocks() {
    let rows = check(&blocks("pool"), "").report.allocations;
    let names = rows.iter().filter_map(|row| row.site.name.as_deref());
    assert_eq!(Vec::from_iter(names), ["edge", "struct node"]);
    build("./blocks pool >/dev/null");
}

#[test]
fn blocks_move_between_threads() {
    for row in check(&blocks("threads"), "").report.allocations {
        assert_eq!((row.blocks, row.bytes), (4000, 8_000_000));
        assert_eq!(row.sampled_blocks, 4000);
    }
}

#[test]
fn a_child_inherits_blocks_and_a_new_program_has_its_own() {
    check_with_each_allocator(&blocks("forks"));
}

#[test]
fn the_command_may_preload_an_allocator_itself() {
    let [program, mode] = blocks("family");
    for script in [
        "exec env LD_PRELOAD=libjemalloc.so.2",
        "LD_PRELOAD=libjemalloc.so.2:$LD_PRELOAD",
    ] {
        check(
            &["/bin/sh", "-c", &format!("{script} ./{program} {mode}")],
            "",
        );
    }
}

#[test]
fn signals_and_forks_may_interrupt_the_tracker() {
    check(&blocks("interrupted"), "");
}

#[test]
fn the_program_notices_nothing() {
    build("c++ $FLAGS -O1 -shared -fPIC $PROGRAMS/library.cc -o library.so");
    check(&blocks("unchanged"), "");
}

#[test]
fn a_program_with_address_sanitizer_runs() {
    build("cc $FLAGS -fsanitize=address $PROGRAMS/blocks.c -o sanitized");
    check(&["sanitized", "1000"], "");
}

#[test]
fn a_site_is_outside_the_containers_of_cpp() {
    for level in ["-O0", "-O2"] {
        build(&format!(
            "c++ $FLAGS -std=c++17 {level} $PROGRAMS/containers.cc -o containers"
        ));
        for outcome in check_with_each_allocator(&["containers"]) {
            let mut rows = outcome.report.allocations.into_iter();
            let tree = rows.find(|row| row.traffic.accesses == 127).unwrap();
            let functions = tree
                .site
                .location
                .frames
                .into_iter()
                .map(|frame| frame.function);
            assert_eq!(Vec::from_iter(functions.flatten()), ["build(int)", "main"]);
            assert_eq!((tree.blocks, tree.bytes), (127, 127 * 16));
        }
    }
}

#[test]
fn a_site_is_outside_the_collections_of_rust() {
    for level in ["0", "3"] {
        build(&format!(
            "rustc -g --edition 2021 -C opt-level={level} $PROGRAMS/collections.rs"
        ));
        check(&["collections"], "");
    }
}

#[test]
fn the_trace_does_not_grow_with_blocks_that_no_sample_touched() {
    let [few, many] = ["2000", "200000"].map(|mode| check(&blocks(mode), ""));
    assert!(many.report.heap.unwrap().allocations >= 200_000);
    assert!(many.trace.len() < few.trace.len() * 11 / 10);
}

#[test]
#[ignore = "tests/bench/tools/heap runs this, and measures the traces"]
fn a_hundred_million_blocks() {
    for (name, count) in [("million", "1000000"), ("hundred_million", "100000000")] {
        let outcome = check(&blocks(count), "");
        assert!(outcome.report.heap.unwrap().allocations >= count.parse().unwrap());
        std::fs::write(FOLDER.join(name).with_extension("data"), outcome.trace).unwrap();
    }
}

#[test]
fn a_stalled_recorder_costs_blocks_and_gives_no_wrong_one() {
    let marker = FOLDER.join("overflowed");
    let _ = std::fs::remove_file(&marker);
    let mut run = Run::start(&blocks("overflow"), "");
    while !marker.exists() && run.child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    run.pass();
    let outcome = run.finish();
    outcome.assert_right();
    // What was not dropped fills at most 16 rings of 1 MiB, at 64 bytes for a block and its free.
    assert!((2 * (400_000 - 262_144)..=800_010).contains(&outcome.dropped()));
}

#[test]
fn nonsense_in_the_rings_is_counted_as_dropped() {
    assert!(Run::start(&blocks("scribble"), "").finish().dropped() > 10_000);
}

#[test]
fn a_program_without_a_loader_is_recognised() {
    build("echo 'int main(void) { return 0; }' | cc -xc -static-pie - -o static; echo '#!/bin/sh' >script");
    let found =
        ["static", blocks("")[0], "script"].map(|name| Untrackable::find(&FOLDER.join(name)));
    assert_eq!(found, [Some(Untrackable::Static), None, None]);
}
