// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs report`, and the commands that need no file.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{json, Value};

use crate::made_up;
use crate::support::{ibs, ibs_json, output_of, status_of};

/// Checks reports against `report-members.json`.
///
/// That file names types. An object lists the members of one, and under `...` the types whose
/// members it also has. An array lists the values of a string. `[T]` is a list, and `T?` may be
/// null.
struct Members {
    types: Value,
    /// The members that have had a value, and the values that strings have had.
    seen: BTreeSet<(String, String)>,
}

impl Members {
    fn check(&mut self, value: &Value, kind: &str, path: &str) {
        let is_right = if let Some(kind) = kind.strip_suffix('?') {
            if !value.is_null() {
                self.check(value, kind, path);
            }
            true
        } else if let Some(kind) = kind.strip_prefix('[') {
            for item in value.as_array().into_iter().flatten() {
                self.check(item, &kind[..kind.len() - 1], &format!("{path}[]"));
            }
            value.is_array()
        } else {
            match kind {
                "boolean" => value.is_boolean(),
                "integer" => value.is_u64() || value.is_i64(),
                "number" => value.is_number(),
                "string" => value.is_string(),
                "address" => (value.as_str().and_then(|text| text.strip_prefix("0x")))
                    .is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok()),
                _ => self.is_named_type(value, kind, path),
            }
        };
        assert!(is_right, "{path} is {value}, not {kind}");
    }

    fn is_named_type(&mut self, value: &Value, kind: &str, path: &str) -> bool {
        let Value::Object(members) = self.types[kind].clone() else {
            assert!(self.types[kind].is_array(), "there is no type {kind}");
            self.seen
                .extend(value.as_str().map(|text| (kind.into(), text.into())));
            return value.is_string();
        };
        for (name, member_kind) in members {
            let member_kind = member_kind.as_str().unwrap();
            let mut member = value;
            if name == "..." {
                member_kind
                    .split(' ')
                    .for_each(|part| self.check(value, part, path));
            } else {
                member = value
                    .get(&name)
                    .unwrap_or_else(|| panic!("{path} has no {name}"));
                self.check(member, member_kind, &format!("{path}.{name}"));
            }
            if !member.is_null() && *member != json!([]) {
                self.seen.insert((kind.into(), name));
            }
        }
        true
    }

    fn assert_all_seen(&self) {
        let mut missing = Vec::new();
        for (kind, content) in self.types.as_object().unwrap() {
            let members = content
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| &**name);
            let values = content
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(Value::as_str);
            let all = members
                .chain(values)
                .map(|name| (kind.clone(), name.to_owned()));
            missing.extend(all.filter(|pair| !self.seen.contains(pair)));
        }
        assert_eq!(missing, [], "no report had these");
    }
}

pub fn json_members() {
    let mut members = Members {
        types: serde_json::from_slice(&fs::read("report-members.json").unwrap()).unwrap(),
        seen: BTreeSet::new(),
    };
    let mut check = |file| {
        let report = ibs_json(&format!("report --json {file}"));
        assert_eq!(report["version"], 1);
        members.check(&report, "report", file);
    };
    made_up::amd_trace();
    for file in ["amd.ibs", "version-1.ibs", "zen2-op.dat"] {
        check(file);
    }
    made_up::one_sample(json!({ "engine": "op", "period": 65536, "flags": 1 }));
    check("one.ibs");
    for event_type in 0..3 {
        made_up::one_sample(json!({ "engine": "pebs", "period": 1009, "event_type": event_type }));
        check("one.ibs");
    }
    members.assert_all_seen();
}

fn status_of_binary(options: &str, name: &str) -> Value {
    let report = ibs_json(&format!("report --json {options}"));
    let mut objects = report["objects"].as_array().unwrap().iter();
    let object = objects.find(|object| object["path"].as_str().unwrap().ends_with(name));
    object.unwrap()["status"].clone()
}

pub fn options() {
    made_up::amd_trace();
    fs::copy("amd.ibs", "ibs.data").unwrap();
    assert!(ibs("report").contains("amd_trace"));
    ibs("report --html page.html");
    assert!(fs::read_to_string("page.html")
        .unwrap()
        .contains("amd_trace"));
    let rows = |option| {
        ibs_json(&format!("report --json {option}"))["functions"]
            .as_array()
            .unwrap()
            .len()
    };
    assert!(rows("-n 1") <= 2 && rows("--top 1") <= 2 && rows("--top 0") > 2);

    assert_eq!(status_of_binary("", "/stripped"), "stripped");
    fs::create_dir_all("empty").unwrap();
    assert_eq!(status_of_binary("--symfs empty", "/stripped"), "missing");

    // This program is the debug file of its stripped copy.
    let notes = output_of(
        Command::new("readelf")
            .args(["-n", "stripped"])
            .env("LC_ALL", "C"),
    );
    let notes = String::from_utf8(notes).unwrap();
    let build_id = notes
        .split("Build ID: ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    let folder = format!("debug/.build-id/{}", &build_id[..2]);
    fs::create_dir_all(&folder).unwrap();
    let debug_file = format!("{folder}/{}.debug", &build_id[2..]);
    fs::copy(std::env::current_exe().unwrap(), debug_file).unwrap();
    assert_eq!(
        status_of_binary("--debug-dir debug --debug-dir empty", "/stripped"),
        "lines"
    );
}

pub fn other_commands() {
    for option in ["-V", "--version"] {
        assert!(ibs(option).starts_with("ibs "));
    }
    for command in [
        "", "doctor", "record", "report", "export", "selftest", "manuals",
    ] {
        for form in [
            format!("{command} -h"),
            format!("{command} --help"),
            format!("help {command}"),
        ] {
            assert!(ibs(&form).contains(&format!("ibs {command}")), "{form}");
        }
    }
    assert_eq!(status_of("report --no-such-option"), Some(2));
    assert_eq!(status_of("report no-such-file"), Some(1));

    ibs("manuals share");
    for file in [
        "man/man1/ibs.1",
        "man/man1/ibs-record.1",
        "bash-completion/completions/ibs",
        "zsh/vendor-completions/_ibs",
        "fish/vendor_completions.d/ibs.fish",
    ] {
        assert!(Path::new("share").join(file).is_file(), "{file}");
    }
}
