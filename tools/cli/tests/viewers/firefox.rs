// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format firefox`, read by the Firefox Profiler's `profiler-cli`.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use serde_json::{json, Value};

use crate::subject::Subject;
use crate::{export, stdout, ESCAPED};

/// tests/viewers/Makefile installs it.
const PROFILER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../build/viewers/node_modules/.bin/profiler-cli"
);

/// A process that has loaded a profile, and answers questions about it.
struct Viewer {
    daemon: Child,
    /// The folder of its socket.
    session: PathBuf,
}

fn profiler(session: &Path) -> Command {
    let mut command = Command::new(PROFILER);
    command.env("PROFILER_CLI_SESSION_DIR", session);
    command
}

impl Viewer {
    /// `profiler-cli load` starts the same process, but gives up if that takes over half a second.
    fn load(subject: &Subject, options: &str) -> Self {
        let profile = export(subject, "profile.json", &format!("-f firefox {options}"));
        // Without this, the viewer would turn to a server.
        let text = std::fs::read_to_string(&profile).unwrap();
        assert!(text.contains(r#""symbolicated":true"#));
        let session = subject.file("viewer");
        let mut daemon = profiler(&session);
        daemon
            .arg("--daemon")
            .arg(profile)
            .args(["--session", "test"]);
        let daemon = daemon.spawn().unwrap();
        let mut viewer = Self { daemon, session };
        loop {
            std::thread::sleep(Duration::from_millis(500));
            let status = viewer.command("status").output().unwrap();
            if status.status.success() {
                return viewer;
            }
            let has_failed = format!("{status:?}").contains("load failed");
            assert!(
                !has_failed && viewer.daemon.try_wait().unwrap().is_none(),
                "{status:?}"
            );
        }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = profiler(&self.session);
        command.args(words.split(' ')).args(["--session", "test"]);
        command
    }

    fn ask(&self, words: &str) -> Value {
        serde_json::from_str(&stdout(self.command(words).arg("--json"))).unwrap()
    }

    /// The call tree of the thread with this index, as folded stacks.
    fn stacks(&self, thread: usize) -> Vec<String> {
        let answer = self.ask(&format!("thread samples-top-down --thread t-{thread}"));
        let mut stacks = Vec::new();
        fold(&answer["regularCallTree"], "", &mut stacks);
        stacks.sort();
        stacks
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

fn fold(node: &Value, callers: &str, stacks: &mut Vec<String>) {
    for callee in node["children"].as_array().unwrap() {
        let stack = format!("{callers}{}", callee["name"].as_str().unwrap());
        if callee["selfSamples"] != 0 {
            stacks.push(format!("{stack} {}", callee["selfSamples"]));
        }
        fold(callee, &format!("{stack};"), stacks);
    }
}

#[test]
fn each_thread_has_its_name_its_times_and_its_stacks() {
    let subject = Subject::new();
    let viewer = Viewer::load(&subject, "");
    let info = viewer.ask("profile info");
    let threads = info["processes"][0]["threads"].as_array().unwrap().iter();
    let threads = Value::from_iter(threads.map(|thread| json!([thread["tid"], thread["name"]])));
    assert_eq!(threads, json!([["100", "main"], ["101", "worker"]]));
    // The viewer gives the last sample one interval, which is 1.5 ms in the busier thread.
    assert_eq!(
        info["context"]["rootRange"],
        json!({"start": 1, "end": 16.5})
    );

    let main = ["[truncated];idle 4", "[truncated];lookup;key_of 2"];
    assert_eq!(viewer.stacks(0), main);
    let hostile = format!("entry;{ESCAPED} 1");
    let worker = ["[truncated];lookup;key_of 3", &hostile, "entry;read;copy 5"];
    assert_eq!(viewer.stacks(1), worker);
}

#[test]
fn latency_can_be_the_weight() {
    let subject = Subject::new();
    let viewer = Viewer::load(&subject, "--weight latency --no-inline --comm worker");
    let worker = ["[truncated];lookup 900", "entry;read;copy 100"];
    assert_eq!(viewer.stacks(0), worker);
}
