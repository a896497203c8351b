// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds a program, and makes traces with known samples in it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use ibs_core::abi::ibs_op;
use ibs_core::registers::{OpData, OpData2, OpData3};
use ibs_trace::{End, Header, Mapping, RawRecord, Writer};
use tempfile::TempDir;

/// Where the program is mapped. Its addresses are its offsets in the file.
pub const BASE: u64 = 0x1000_0000;

pub struct Subject {
    pub dir: TempDir,
}

/// An instruction as objdump lists it.
pub struct Listed {
    pub address: u64,
    pub text: String,
}

impl Subject {
    /// Builds the file `name`, which has the text `source`, into the program `subject`.
    pub fn build(name: &str, source: &str, flags: &str) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(name), source).unwrap();
        let subject = Self { dir };
        let fixed = "-O2 -g -fcf-protection=none -fPIE -pie -Wl,--build-id=0xabcdef01";
        subject.shell(&format!("cc {fixed} -o subject {name} {flags}"));
        subject
    }

    /// `subject.cc`, with a trace that has 200 samples in `total` and a few elsewhere.
    pub fn traced(flags: &str) -> Self {
        let subject = Self::build("subject.cc", include_str!("subject.cc"), flags);
        let at = |function, text| subject.find(function, text);
        let (next, test) = (at("_Z5totalPK4node", "0x8(%rdi)"), "test");
        let listed = subject.objdump("_Z5totalPK4node");
        let test = listed.iter().rfind(|each| each.text.starts_with(test));
        let branch = |mispredicted| {
            let data = OpData::new().with_brn_ret(true).with_brn_fuse(true);
            let mut fused = op(test.unwrap().address);
            fused.op_data = data.with_brn_misp(mispredicted).into();
            fused
        };
        let samples = [
            (90, load(next, 400)),
            (30, load(next, 0)),
            (40, load(at("_Z5totalPK4node", "(%rdi),"), 100)),
            (10, branch(true)),
            (30, branch(false)),
            (7, op(at("_Z5scalei", "imul"))),
            (5, op(at("_Z5scaled", "mul"))),
            (
                3,
                ibs_op {
                    cpu: 1,
                    ..op(at("main", "call"))
                },
            ),
        ];
        let samples = samples
            .into_iter()
            .flat_map(|(times, each)| vec![each; times]);
        subject.record(&Vec::from_iter(samples));
        subject
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", script])
            .current_dir(&self.dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn objdump(&self, symbol: &str) -> Vec<Listed> {
        let text = self.shell(&format!(
            "objdump --no-show-raw-insn --disassemble={symbol} subject"
        ));
        let lines = text.lines().filter_map(|line| line.split_once(":\t"));
        let listed = lines.map(|(address, text)| Listed {
            address: u64::from_str_radix(address.trim(), 16).unwrap(),
            text: text.into(),
        });
        listed.collect()
    }

    /// The address of the first instruction of `symbol` that has `text`.
    pub fn find(&self, symbol: &str, text: &str) -> u64 {
        let mut listed = self.objdump(symbol).into_iter();
        listed
            .find(|each| each.text.contains(text))
            .expect(text)
            .address
    }

    /// Writes `ibs.data`, as from a Zen 4.
    pub fn record<R: RawRecord>(&self, samples: &[R]) {
        let mut header = Header::default();
        (header.processor.family, header.processor.model) = (0x19, 0x11);
        (header.processor.capabilities, header.clock.tsc_khz) = (0xbff, 1);
        let mut trace = Writer::new(File::create(self.path("ibs.data")).unwrap(), &header).unwrap();
        let mut mapping = Mapping::default();
        (mapping.start, mapping.end, mapping.executable) = (BASE, 2 * BASE, true);
        (mapping.pid, mapping.path) = (100, self.path("subject"));
        mapping.build_id = vec![0xab, 0xcd, 0xef, 0x01];
        let built = fs::metadata(&mapping.path).unwrap().modified().unwrap();
        mapping.modified_ns = built
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap()
            .as_nanos() as i64;
        trace.write_event(mapping).unwrap();
        trace.write_records(samples).unwrap();
        trace.write_event(End::default()).unwrap();
    }

    /// Standard output and standard error of `ibs`, which must end with `status`.
    #[track_caller]
    pub fn ibs(&self, columns: usize, arguments: &[&str], status: i32) -> (String, String) {
        let mut ibs = Command::new(env!("CARGO_BIN_EXE_ibs"));
        ibs.env("COLUMNS", columns.to_string())
            .env("XDG_CACHE_HOME", self.path("cache"));
        let output = ibs.args(arguments).current_dir(&self.dir).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (text(output.stdout), text(output.stderr))
    }
}

/// An op at a link-time address.
pub fn op(address: u64) -> ibs_op {
    ibs_op {
        op_ctl: 0x100,
        op_rip: BASE + address,
        tsc: 1000,
        pid: 100,
        tid: 100,
        ..Default::default()
    }
}

/// A load from DRAM or, if it takes no `cycles`, from L1.
pub fn load(address: u64, cycles: u16) -> ibs_op {
    let (data, misses) = (OpData3::new().with_ld_op(true), cycles > 0);
    let data = data.with_dc_miss(misses).with_l2_miss(misses);
    ibs_op {
        op_data2: OpData2::new().with_data_src_lo(3).into(),
        op_data3: data
            .with_lin_addr_valid(true)
            .with_dc_miss_lat(cycles)
            .into(),
        dc_lin_ad: 0x7000_0000,
        ..op(address)
    }
}
