// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds programs in a folder, and looks up their addresses as if they had run.

use ibs_symbols::{AddressSpaces, FieldInfo, Location, SearchPaths, Status, Symbolizer, Types};
use ibs_trace::{Mapping, Sample};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/toolchains/sources");
pub const PID: i32 = 100;

/// What is added to link-time addresses.
const BIAS: u64 = 0x5000_0000;
pub const APART: u64 = 1 << 32;

pub struct Lab {
    dir: TempDir,
    pub search: SearchPaths,
}

/// The code mapping of a binary, as a trace would have it.
pub struct Program(Mapping);

pub fn hex(text: &str) -> u64 {
    let digits = text.trim().trim_start_matches("0x").trim_end_matches(':');
    u64::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("{text:?} is no number"))
}

pub fn sample(ip: u64) -> Sample {
    let mut sample = Sample::default();
    (sample.pid, sample.ip) = (Some(PID), Some(ip));
    sample
}

/// The number of the line in the source `file` that has `mark`.
pub fn line_of(file: &str, mark: &str) -> u32 {
    let source = fs::read_to_string(format!("{SOURCES}/{file}")).unwrap();
    source.lines().position(|line| line.contains(mark)).unwrap() as u32 + 1
}

impl Lab {
    /// A folder with a copy of the sources, in which `script` has run.
    pub fn new(script: &str) -> Self {
        let (dir, search) = (TempDir::new().unwrap(), SearchPaths::default());
        let lab = Self { dir, search };
        lab.run(&format!("cp '{SOURCES}'/* .; {script}"));
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn run(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", script]).current_dir(&self.dir);
        shell.env("LC_ALL", "C").env_remove("DEBUGINFOD_URLS");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The address of `symbol` in `file`.
    pub fn address(&self, file: &str, symbol: &str) -> u64 {
        hex(&self.run(&format!(
            "nm {file} | awk '$3 == \"{symbol}\" {{ print $1 }}'"
        )))
    }

    /// A mapping of `file` as it is now, without its addresses.
    pub fn identify(&self, file: &str) -> Mapping {
        let id = self.run(&format!("readelf -n {file} | sed -n 's/.*Build ID: //p'"));
        let stat = fs::metadata(self.path(file)).unwrap();
        let mut mapping = Mapping::default();
        (mapping.pid, mapping.path) = (PID, self.path(file));
        let pairs = (0..id.trim().len()).step_by(2);
        mapping.build_id = pairs.map(|at| hex(&id[at..at + 2]) as u8).collect();
        mapping.file_size = stat.len();
        mapping.modified_ns = stat.mtime() * 1_000_000_000 + stat.mtime_nsec();
        mapping
    }

    pub fn load(&self, file: &str) -> Program {
        let segment = self.run(&format!("readelf -lW {file} | grep 'LOAD.* R E'"));
        let numbers: Vec<_> = segment
            .split_whitespace()
            .skip(1)
            .take(4)
            .map(hex)
            .collect();
        let (offset, start, size) = (numbers[0], BIAS + numbers[1], numbers[3]);
        let mut mapping = self.identify(file);
        (mapping.start, mapping.end) = (start & !0xfff, (start + size).next_multiple_of(0x1000));
        (mapping.offset, mapping.executable) = (offset & !0xfff, true);
        Program(mapping)
    }

    /// What is at each of the link-time `addresses`, and the status of the binary.
    pub fn locate_all(&self, program: &Program, addresses: &[u64]) -> (Vec<Location>, Status) {
        let spaces = AddressSpaces::new(vec![program.0.clone().into()]);
        let mut symbolizer = Symbolizer::new(&spaces, &self.search);
        let mut locate = |address| symbolizer.locate(symbolizer.site(&sample(BIAS + address)));
        let locations = addresses.iter().map(|&address| locate(address)).collect();
        (locations, symbolizer.objects([].into_iter())[0].status)
    }

    /// The fields that the instructions at the link-time `addresses` access, if any.
    pub fn fields(&self, program: &Program, addresses: &[u64]) -> Vec<FieldInfo> {
        self.fields_in(&[program], addresses)
    }

    /// The same for several `programs`, each of whose addresses are [`APART`] above the last one's.
    pub fn fields_in(&self, programs: &[&Program], addresses: &[u64]) -> Vec<FieldInfo> {
        let moved = |(program, shift): (&&Program, u64)| {
            let mut mapping = program.0.clone();
            (mapping.start, mapping.end) = (mapping.start + shift, mapping.end + shift);
            mapping.into()
        };
        let shifts = (0..).map(|index| index * APART);
        let spaces = AddressSpaces::new(programs.iter().zip(shifts).map(moved).collect());
        let (mut symbolizer, mut types) =
            (Symbolizer::new(&spaces, &self.search), Types::default());
        let field = |address: &u64| {
            let mut sample = sample(BIAS + address);
            sample.exact_ip = Some(true);
            let id = types.field(
                &mut symbolizer,
                &sample,
                &spaces.place(&sample, 0x1000),
                None,
            )?;
            Some(types.describe(id))
        };
        addresses.iter().filter_map(field).collect()
    }

    pub fn locate(&self, program: &Program, address: u64) -> Location {
        self.locate_all(program, &[address]).0.remove(0)
    }

    pub fn name(&self, program: &Program, address: u64) -> Option<String> {
        self.locate(program, address).function().map(String::from)
    }
}

/// The frames, as `function file:line` with commas between them. What is not known is left out.
pub fn describe(location: &Location) -> String {
    let frames = location.frames.iter().map(|frame| {
        let file = frame.file.as_ref().and_then(|file| file.rsplit('/').next());
        let position = file.zip(frame.line).map(|(f, line)| format!("{f}:{line}"));
        Vec::from_iter(frame.function.clone().into_iter().chain(position)).join(" ")
    });
    Vec::from_iter(frames).join(", ")
}
