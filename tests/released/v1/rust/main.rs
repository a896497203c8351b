// SPDX-License-Identifier: MIT OR GPL-2.0

//! Usage: `released-v1 host|amd|intel IBS DATA SCRATCH`.
//!
//! Runs that place's cases against the libraries and the command `IBS`, and prints "ok NAME" or
//! "FAIL NAME" for each. `DATA` is this release's folder `data`; new files go under `SCRATCH`.

mod api;
mod devices;
mod export;
mod files;
mod made_up;
mod record;
mod report;
mod support;

use std::process::ExitCode;

macro_rules! cases {
    ($($case:path),* $(,)?) => { &[$((stringify!($case), $case as fn())),*] };
}

const HOST: &[(&str, fn())] = cases![
    files::stored_trace,
    files::written_trace,
    files::trace_json,
    files::foreign_files,
    files::counter_requests,
    report::json_members,
    report::options,
    report::other_commands,
    export::csv_columns,
    export::parquet_columns,
    export::options,
    export::input_options,
];

const AMD: &[(&str, fn())] = cases![
    devices::op,
    devices::fetch,
    record::amd_settings,
    record::amd_events,
    record::subjects,
    record::doctor_and_selftest,
];

const INTEL: &[(&str, fn())] = cases![devices::pebs, record::intel_events];

fn main() -> ExitCode {
    let cases = match support::start().as_str() {
        "host" => HOST,
        "amd" => AMD,
        "intel" => INTEL,
        other => panic!("there is no place called {other}"),
    };
    let mut status = ExitCode::SUCCESS;
    for (name, case) in cases {
        if std::panic::catch_unwind(case).is_ok() {
            println!("ok released-v1: {name}");
        } else {
            println!("FAIL released-v1: {name}");
            status = ExitCode::FAILURE;
        }
    }
    status
}
