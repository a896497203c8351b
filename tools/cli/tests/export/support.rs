// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes traces, runs `ibs export` on them, and splits its CSV.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Output};

use ibs_trace::{End, Header, RawRecord, Stream, Writer};
use tempfile::{NamedTempFile, TempPath};

/// Family, model and capabilities.
pub type Cpu = (u32, u32, u32);

pub const ZEN2: Cpu = (0x17, 0x31, 0x3ff);
pub const ZEN3: Cpu = (0x19, 0x01, 0x3ff);
pub const ZEN4: Cpu = (0x19, 0x11, 0xbff);

/// A line of CSV, by column.
pub type Row = BTreeMap<String, String>;

pub fn header<R: RawRecord>((family, model, capabilities): Cpu) -> Header {
    let (mut header, mut stream) = (Header::default(), Stream::default());
    let cpu = &mut header.processor;
    (cpu.family, cpu.model, cpu.capabilities) = (family, model, capabilities);
    stream.engine = R::ENGINE;
    header.streams.push(stream);
    header
}

pub fn file_of(bytes: &[u8]) -> TempPath {
    let file = NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&file, bytes).unwrap();
    file
}

pub fn trace_with(header: &Header, fill: impl FnOnce(&mut Writer<Vec<u8>>)) -> TempPath {
    let mut writer = Writer::new(Vec::new(), header).unwrap();
    fill(&mut writer);
    writer.write_event(End::default()).unwrap();
    file_of(&writer.into_inner())
}

pub fn trace<R: RawRecord>(cpu: Cpu, records: &[R]) -> TempPath {
    trace_with(&header::<R>(cpu), |writer| {
        writer.write_records(records).unwrap()
    })
}

pub fn command(file: &Path, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ibs"));
    command
        .arg("export")
        .arg(file)
        .args(options.split_whitespace());
    command
}

/// Standard output and standard error of an export that succeeds.
pub fn export_warned(file: &Path, options: &str) -> (Vec<u8>, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command(file, options).output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{stderr}");
    (stdout, stderr)
}

/// The output of an export that has nothing to warn of.
pub fn export(file: &Path, options: &str) -> Vec<u8> {
    let (stdout, stderr) = export_warned(file, options);
    assert_eq!(stderr, "");
    stdout
}

/// Splits CSV that has no quotes, and checks that each line has a cell for each title.
pub fn rows(csv: &[u8]) -> Vec<Row> {
    let lines = std::str::from_utf8(csv).unwrap().lines();
    let mut lines = lines.map(|line| line.split(',').map(String::from).collect::<Vec<_>>());
    let titles = lines.next().unwrap();
    let row = |cells: Vec<String>| {
        assert_eq!(cells.len(), titles.len());
        titles.iter().cloned().zip(cells).collect()
    };
    lines.map(row).collect()
}
