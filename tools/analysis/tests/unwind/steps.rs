// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs `stepped.c`, and makes of each of its steps the stack that a recorder would store.

use std::fs;
use std::os::unix::fs::{symlink, MetadataExt};
use std::path::Path;
use std::process::Command;

use ibs_symbols::{AddressSpaces, SearchPaths, Symbolizer, Truncation, Unwinder};
use ibs_trace::{CallGraph, Event, Mapping, Sample, Stack, StackEnd, StackParts};
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unwind/stepped.c");

#[derive(Clone)]
pub struct Step {
    pub ip: u64,
    pub registers: [u64; 16],
    pub stack: Vec<u8>,
    /// The return addresses of the calls that were seen to begin and not yet to end, the latest
    /// first. They are what an unwinder has to find.
    pub returns: Vec<u64>,
}

fn word(bytes: &[u8], offset: u64) -> Option<u64> {
    let rest = bytes.get(usize::try_from(offset).ok()?..)?;
    Some(u64::from_le_bytes(*rest.first_chunk()?))
}

impl Step {
    /// What `mode` stores when the interrupt comes here.
    pub fn stored(&self, mode: CallGraph) -> Vec<u8> {
        let (sp, mut bp) = (self.registers[Stack::SP], self.registers[Stack::BP]);
        let read = |address: u64| word(&self.stack, address.checked_sub(sp)?);
        let (mut frames, mut parts) = (vec![self.ip], StackParts::default());
        parts.user_end = loop {
            match (read(bp), read(bp.wrapping_add(8))) {
                _ if !mode.frame_pointers => break StackEnd::NotWalked,
                _ if bp == 0 => break StackEnd::Complete,
                _ if frames.len() == mode.max_frames as usize => break StackEnd::TooDeep,
                (Some(next), Some(address)) => {
                    frames.push(address);
                    bp = next;
                }
                _ => break StackEnd::Unreadable,
            }
        };
        parts.user_frames = &frames;
        parts.copy = &self.stack[..self.stack.len().min(mode.copy_size as usize)];
        if mode.frame_pointers {
            // The driver copies nothing from the first frame on.
            let below = self.registers[Stack::BP].wrapping_sub(self.registers[Stack::SP]);
            parts.copy = &parts.copy[..parts.copy.len().min(below as usize)];
        }
        for (number, register) in parts.registers.iter_mut().enumerate() {
            let is_stored = !mode.frame_pointers || [Stack::SP, Stack::BP].contains(&number);
            *register = (is_stored && mode.copy_size > 0).then_some(self.registers[number]);
        }
        let mut bytes = Vec::new();
        parts.encode(&mut bytes);
        bytes
    }
}

fn parse_steps(mut bytes: &[u8]) -> Vec<Step> {
    let (mut steps, mut returns) = (Vec::<Step>::new(), Vec::new());
    while !bytes.is_empty() {
        let head: [u64; 18] = std::array::from_fn(|i| word(bytes, 8 * i as u64).unwrap());
        let (ip, sp, stack);
        (stack, bytes) = bytes[8 * 18..].split_at(head[17] as usize);
        (ip, sp) = (head[16], head[Stack::SP]);
        if let Some(last) = steps.last() {
            let (top, last_sp) = (word(stack, 0).unwrap(), last.registers[Stack::SP]);
            let follows_last = |address| (last.ip + 1..=last.ip + 15).contains(&address);
            if sp + 8 == last_sp && follows_last(top) && ip != top {
                returns.insert(0, top);
            } else if sp == last_sp + 8 && returns.first() == Some(&ip) {
                returns.remove(0);
            }
        }
        steps.push(Step {
            ip,
            registers: *head.first_chunk().unwrap(),
            stack: stack.to_vec(),
            returns: returns.clone(),
        });
    }
    steps
}

/// Links the mapped file into `root`. There it has no debug file, whatever the host has installed.
fn parse_mapping(line: &str, root: &Path) -> Event {
    let words = Vec::from_iter(line.split_whitespace());
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let (start, end) = words[0].split_once('-').unwrap();
    let mut mapping = Mapping::default();
    (mapping.start, mapping.end, mapping.offset) = (hex(start), hex(end), hex(words[2]));
    mapping.executable = words[1].contains('x');
    mapping.path = words[5..].join(" ").into();
    if let Ok(file) = fs::metadata(&mapping.path) {
        mapping.file_size = file.len();
        mapping.modified_ns = file.mtime() * 1_000_000_000 + file.mtime_nsec();
        let name = mapping.path.file_name().unwrap();
        if !root.join(name).exists() {
            symlink(&mapping.path, root.join(name)).unwrap();
        }
        mapping.path = Path::new("/").join(name);
    }
    mapping.into()
}

pub struct Run {
    pub dir: TempDir,
    pub steps: Vec<Step>,
    spaces: AddressSpaces,
    paths: SearchPaths,
}

impl Run {
    pub fn new(part: &str, flags: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let script = format!(
            "cc -Wall -Wextra -Werror -Wl,-z,lazy -g {flags} -o stepped \"$0\"; ./stepped {part}"
        );
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", &script, SOURCE]).current_dir(&dir);
        let output = output.output().unwrap();
        let maps = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{}: {maps}", output.status);
        let mappings = maps.lines().map(|line| parse_mapping(line, dir.path()));
        let mut paths = SearchPaths::default();
        paths.symfs = Some(dir.path().into());
        Self {
            steps: parse_steps(&output.stdout),
            spaces: AddressSpaces::new(mappings.collect()),
            paths,
            dir,
        }
    }

    pub fn namer(&self) -> Namer<'_> {
        Namer {
            symbols: Symbolizer::new(&self.spaces, &self.paths),
            unwinder: Unwinder::default(),
        }
    }
}

pub struct Namer<'a> {
    symbols: Symbolizer<'a>,
    unwinder: Unwinder,
}

fn sample(ip: u64) -> Sample {
    let mut sample = Sample::default();
    (sample.pid, sample.ip) = (Some(0), Some(ip));
    sample
}

impl Namer<'_> {
    /// The functions that were really on the stack, from the innermost to `main`.
    pub fn truth(&mut self, step: &Step) -> Vec<String> {
        let calls = step.returns.iter().map(|address| address - 1);
        let sites = [step.ip].into_iter().chain(calls);
        let label = |ip| self.symbols.locate(self.symbols.site(&sample(ip))).label();
        sites.map(label).collect()
    }

    /// The functions that are found for a sample at `ip`, the innermost first.
    pub fn unwind(&mut self, ip: u64, stored: &[u8]) -> (Vec<String>, Option<Truncation>) {
        let stored = Stack::from_bytes(stored);
        let stack = self.unwinder.unwind(&mut self.symbols, &sample(ip), stored);
        let frames = stack.frames.iter();
        let labels = frames.map(|&frame| self.unwinder.location(frame).label());
        (labels.collect(), stack.truncated)
    }
}
