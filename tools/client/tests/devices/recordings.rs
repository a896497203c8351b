// SPDX-License-Identifier: MIT OR GPL-2.0

//! `Recording`.

use std::process::Command;

use ibs_client::{CallGraph, Stack, StackEnd};
use ibs_client::{Config, Engine, Error, Event, Follow, Item, Recording, Require, StartOptions};

use crate::{this_thread, work};

/// A recording of user-mode code that has yet to be started, and its engine.
fn recording() -> (Recording, Engine) {
    let recording = Recording::open().unwrap();
    let has_op = recording.info(Engine::Op).is_ok();
    let engine = if has_op { Engine::Op } else { Engine::Pebs };
    let mut config = Config::new(4096);
    config.require = Require::USER;
    recording.sample(engine, &config).unwrap();
    (recording, engine)
}

#[test]
fn each_sample_has_the_stack_that_was_asked_for() {
    let (mut recording, _) = recording();
    let error = recording.set_call_graph(&CallGraph::dwarf(4)).unwrap_err();
    assert!(matches!(&error, Error::Refused(refusal) if refusal.field == "copy_size"));
    recording.set_call_graph(&CallGraph::dwarf(256)).unwrap();
    let (threads, options) = ([this_thread()], StartOptions::default());
    recording
        .start(Follow::Threads(&threads), &options)
        .unwrap();
    work();
    recording.disable().unwrap();

    let mut copies = 0;
    let mut take = |item: Item<'_>| {
        let Item::Samples(samples) = item else { return };
        assert_eq!(samples.stacks().len(), samples.records().len());
        let is_whole = |stack: &Stack<'_>| {
            stack.user_end() == StackEnd::NotWalked && stack.copy().len() == 256
        };
        copies += samples
            .stacks()
            .map(Option::unwrap)
            .filter(is_whole)
            .count();
    };
    while recording.read(&mut take).unwrap() {}
    assert!(copies > 5, "{copies}");
}

#[test]
fn reading_and_mapping_each_give_every_sample_and_its_mapping() {
    for mapped in [false, true] {
        let (mut recording, engine) = recording();
        let (threads, options) = ([this_thread()], StartOptions::default());
        recording
            .start(Follow::Threads(&threads), &options)
            .unwrap();
        work();
        recording.disable().unwrap();
        assert!(!recording.wait(None).unwrap());

        let (mut samples, mut paths) = (0, Vec::new());
        let mut take = |item: Item<'_>| match item {
            Item::Samples(more) => samples += more.records().len() as u64,
            Item::Event(Event::Mapping(mapping)) => paths.push(mapping.path),
            _ => {}
        };
        if mapped {
            let cpus = [0, 1].map(|cpu| recording.map_cpu(cpu).unwrap());
            for mut ring in cpus.into_iter().chain([recording.map_tasks().unwrap()]) {
                while ring.drain(usize::MAX, &mut take) > 0 {}
            }
            assert!(recording.map_cpu(0).is_err() && recording.read(&mut take).is_err());
        }
        while !mapped && recording.read(&mut take).unwrap() {}
        let stored = recording.stats(engine, None).unwrap().samples.stored;
        assert!(stored > 5 && stored == samples, "{stored} {samples}");
        assert!(
            paths.contains(&std::env::current_exe().unwrap()),
            "{paths:?}"
        );
    }
}

#[test]
fn a_missing_target_is_named_and_the_start_can_be_tried_again() {
    let (mut recording, engine) = recording();
    let mut options = StartOptions::default();
    options.paused = true;
    let threads = [this_thread(), 99_999];
    let error = recording.start(Follow::Threads(&threads), &options);
    assert!(
        matches!(error, Err(Error::Target { id: 99_999, .. })),
        "{error:?}"
    );
    recording
        .start(Follow::Threads(&threads[..1]), &options)
        .unwrap();

    let stored = || recording.stats(engine, None).unwrap().samples.stored;
    work();
    assert_eq!(stored(), 0);
    let refused = recording.set_period(engine, 0);
    assert!(matches!(refused, Err(Error::Refused(refusal)) if refusal.field == "period"));
    recording.resume().unwrap();
    work();
    assert!(stored() > 5);
}

#[test]
fn a_recording_of_children_ends_with_them() {
    let (mut recording, _) = recording();
    recording
        .start(Follow::Children, &StartOptions::default())
        .unwrap();
    assert!(Command::new("true").status().unwrap().success());
    while recording.wait(None).unwrap() {}
    let mut story = Vec::new();
    let mut take = |item: Item<'_>| match item {
        Item::Event(Event::Fork(_)) => story.push("fork".to_owned()),
        Item::Event(Event::Exec(_)) => story.push("exec".into()),
        Item::Event(Event::Name(name)) if name.name == "true" => story.push(name.name),
        Item::Event(Event::Exit(_)) => story.push("exit".into()),
        _ => {}
    };
    while recording.read(&mut take).unwrap() {}
    assert_eq!(story, ["fork", "exec", "true", "exit"]);
}
