// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export`, and the options for reading other tools' files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};

use serde_json::{json, Value};

use crate::files::stored_json;
use crate::made_up::{self, PEBS_IP};
use crate::support::{assert_contains, command, ibs, ibs_json, output_of, status_of};

/// The lines of `export-columns.txt`: a name, the type in Parquet, and the form of a CSV cell.
fn columns() -> Vec<[String; 3]> {
    let text = fs::read_to_string("export-columns.txt").unwrap();
    let words = |line: &str| Vec::from_iter(line.split_whitespace().map(String::from));
    text.lines()
        .map(|line| words(line).try_into().unwrap())
        .collect()
}

/// The cells of each column that are not empty. No cell of these files needs quotes.
fn cells(arguments: &str) -> BTreeMap<String, BTreeSet<String>> {
    let text = ibs(&format!("export {arguments}"));
    let mut rows = text.lines().map(|line| line.split(','));
    let names = rows.next().unwrap();
    let mut columns = BTreeMap::from_iter(names.clone().map(|name| (name.into(), BTreeSet::new())));
    for (name, cell) in rows.flat_map(|row| names.clone().zip(row)) {
        if !cell.is_empty() {
            columns.get_mut(name).unwrap().insert(cell.to_owned());
        }
    }
    columns
}

pub fn csv_columns() {
    made_up::amd_trace();
    made_up::one_sample(json!({ "engine": "pebs" }));
    let (amd, pebs) = (cells("amd.ibs"), cells("one.ibs"));
    for [name, _, form] in columns() {
        assert!(pebs.contains_key(&name), "there is no column {name}");
        let cells: BTreeSet<_> = amd
            .get(&name)
            .into_iter()
            .flatten()
            .chain(&pebs[&name])
            .collect();
        let all = |test: fn(&str) -> bool| !cells.is_empty() && cells.iter().all(|cell| test(cell));
        let is_right = match form.as_str() {
            "flag" => all(|cell| cell == "0" || cell == "1"),
            "decimal" => all(|cell| cell.parse::<i128>().is_ok()),
            "hex" => {
                all(|cell| cell.starts_with("0x") && u64::from_str_radix(&cell[2..], 16).is_ok())
            }
            labels => labels
                .split(',')
                .all(|label| cells.contains(&label.to_owned())),
        };
        assert!(is_right, "{name} has {cells:?}, not {form}");
    }
}

/// The JSON under a key of a Parquet file's metadata, which is not compressed.
fn metadata(file: &[u8], key: &str) -> Value {
    let end_of_key = file.windows(key.len() + 1).rposition(|bytes| {
        // Thrift gives the key's length before it.
        usize::from(bytes[0]) == key.len() && &bytes[1..] == key.as_bytes()
    });
    let rest = &file[end_of_key.unwrap_or_else(|| panic!("there is no key {key}"))..];
    let start = rest.windows(2).position(|bytes| bytes == b"{\"").unwrap();
    let mut values = serde_json::Deserializer::from_slice(&rest[start..]).into_iter();
    values.next().unwrap().unwrap()
}

pub fn parquet_columns() {
    ibs("export version-1.ibs -o table.parquet");
    let file = fs::read("table.parquet").unwrap();
    assert!(file.starts_with(b"PAR1") && file.ends_with(b"PAR1"));
    assert_contains(
        &metadata(&file, "ibs.header"),
        &stored_json()[0],
        "ibs.header",
    );
    let pandas = metadata(&file, "pandas");
    for [name, kind, _] in columns() {
        let mut all = pandas["columns"].as_array().unwrap().iter();
        let column = all.find(|column| column["name"] == *name);
        let wanted = json!({ "field_name": name, "numpy_type": kind });
        assert_contains(column.unwrap_or(&Value::Null), &wanted, &name);
    }
}

pub fn options() {
    let csv = ibs("export version-1.ibs");
    fs::copy("version-1.ibs", "ibs.data").unwrap();
    assert_eq!(ibs("export -f csv"), csv);
    ibs("export --format csv --output table.parquet");
    assert_eq!(fs::read_to_string("table.parquet").unwrap(), csv);
    assert!(output_of(&mut command("export --format parquet")).starts_with(b"PAR1"));
    let from_input = output_of(command("export -").stdin(File::open("version-1.ibs").unwrap()));
    assert_eq!(from_input, csv.as_bytes());
    for engine in ["op", "fetch", "pebs"] {
        assert_eq!(
            cells(&format!("--engine {engine}"))["engine"],
            [engine.into()].into()
        );
    }
    for name in ["zen2-op", "zen2-fetch"] {
        let original = fs::read_to_string(format!("{name}.csv")).unwrap();
        assert_eq!(ibs(&format!("export {name}.dat -f toolkit-csv")), original);
    }
}

/// Both `export` and `report` take these.
pub fn input_options() {
    let read = |options: &str, samples: usize| {
        let report = ibs_json(&format!("report --json {options}"));
        assert_eq!(report["totals"]["samples"], samples, "{options}");
        cells(options)
    };
    read("zen2-op.dat --record-size 104", 120);
    assert_ne!(cells("zen2-op.dat --record-size 120"), cells("zen2-op.dat"));
    assert_eq!(status_of("export zen2-op.dat --record-size 112"), Some(1));

    let dump = |format: usize, options: &str| {
        fs::write("buffer.bin", made_up::pebs_buffer(format)).unwrap();
        read(&format!("buffer.bin --pebs-format {format} {options}"), 1)
    };
    assert!(dump(0, "")["ip"].contains(&format!("{PEBS_IP:#x}")));
    assert!(dump(0, "--pebs-32bit")["ip"].contains("0x1000"));
    for (format, cpu) in [
        (1, "nehalem"),
        (1, "sandy-bridge"),
        (2, "haswell"),
        (3, "skylake"),
        (3, "skylake-server"),
    ] {
        assert!(dump(format, &format!("--pebs-cpu {cpu}"))["source"].contains("l1"));
    }
    assert!(dump(3, "--pebs-event loads")["load"].contains("1"));
    assert!(dump(3, "--pebs-event stores")["store"].contains("1"));
    assert!(dump(3, "--pebs-event other")["latency"].is_empty());
}
