// SPDX-License-Identifier: MIT OR GPL-2.0

//! The steps that the cases share.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

use ibs_trace::{Event, Header, Item, Options, Reader, Record, Sample, Warning};
use serde_json::Value;

static IBS: OnceLock<PathBuf> = OnceLock::new();

/// Enters a new folder that has a copy of the data files, and returns the place.
pub fn start() -> String {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [place, ibs, data, scratch] = &arguments[..] else {
        panic!("usage: released-v1 host|amd|intel IBS DATA SCRATCH");
    };
    IBS.set(fs::canonicalize(ibs).unwrap()).unwrap();
    let folder = Path::new(scratch).join(format!("v1-{place}-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    if place == "host" {
        for file in fs::read_dir(data).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
    }
    env::set_current_dir(folder).unwrap();
    place.clone()
}

/// The command, with arguments that are separated by spaces.
pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(IBS.get().unwrap());
    command.args(arguments.split_whitespace());
    command
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Vec<u8> {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let text = String::from_utf8_lossy;
    assert!(
        status.success(),
        "{command:?}: {status}\n{}{}",
        text(&stdout),
        text(&stderr)
    );
    stdout
}

pub fn ibs(arguments: &str) -> String {
    String::from_utf8(output_of(&mut command(arguments))).unwrap()
}

pub fn ibs_json(arguments: &str) -> Value {
    serde_json::from_str(&ibs(arguments)).unwrap()
}

pub fn status_of(arguments: &str) -> Option<i32> {
    command(arguments).output().unwrap().status.code()
}

/// Fails unless `value` has all that `wanted` has. Objects may have more members.
pub fn assert_contains(value: &Value, wanted: &Value, path: &str) {
    match (value, wanted) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, wanted) in members {
                let member = value
                    .get(name)
                    .unwrap_or_else(|| panic!("{path} has no {name}"));
                assert_contains(member, wanted, &format!("{path}.{name}"));
            }
        }
        (Value::Array(items), Value::Array(wanted)) => {
            assert_eq!(items.len(), wanted.len(), "the length of {path}");
            for (item, wanted) in items.iter().zip(wanted) {
                assert_contains(item, wanted, &format!("{path}[]"));
            }
        }
        _ => assert_eq!(value, wanted, "{path}"),
    }
}

/// All that a file holds.
#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub header: Header,
    pub records: Vec<Record>,
    pub samples: Vec<Sample>,
    pub events: Vec<Event>,
    pub warnings: Vec<Warning>,
}

pub fn read(path: &str) -> Contents {
    read_with(path, &Options::default())
}

pub fn read_with(path: &str, options: &Options) -> Contents {
    let mut reader = Reader::open(path, options).unwrap();
    let mut all = Contents::default();
    while let Some(item) = reader.next_item().unwrap() {
        if let Item::Batch(batch) = item {
            all.records.extend(batch.records());
            all.samples.extend(batch.samples());
        } else if let Item::Event(event) = item {
            all.events.push(event);
        }
    }
    all.header = reader.header().clone();
    all.warnings = reader.warnings().to_vec();
    all
}
