// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs archive`: a copy of a trace that also carries the files which its report needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use ibs_analysis::{Options, Report};
use ibs_trace::{Event, Format, Reader, StoredFile, Writer};

use crate::errors;
use crate::number::grouped;
use crate::search::Search;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    #[arg(default_value = "ibs.data")]
    file: PathBuf,

    /// Where to write the archive, or - for standard output [default: FILE.archive]
    #[arg(long, short, value_name = "ARCHIVE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    search: Search,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let output = args.output.clone().unwrap_or_else(|| {
        let mut name = args.file.clone().into_os_string();
        name.push(".archive");
        name.into()
    });
    let cannot_read = || format!("cannot read {}", args.file.display());
    let cannot_write = || format!("cannot write {}", output.display());
    let open = || open(&args.file).with_context(cannot_read);
    let mut reader = open()?;
    check_output(&output, &args.file).with_context(cannot_write)?;

    // Only a report finds out which files a report needs, with those of callers and split DWARF.
    let mut options = Options::default();
    options.search = args.search.paths()?;
    let report = ibs_analysis::analyse(&mut reader, open, &options)?;
    let carried = stored_keys(open()?)?;
    let needed = report.objects.iter().flat_map(|object| &object.files);
    let files = BTreeMap::from_iter(needed.map(|(key, bytes)| (&**key, &bytes[..])));

    let start = open()?;
    let mut chunks = File::open(&args.file).with_context(cannot_read)?;
    chunks.seek(SeekFrom::Start(start.position()))?;
    let write = |out: &mut dyn Write| {
        // The files go first, since the trace may end in the middle of a chunk.
        let mut writer = match start.is_compressed() {
            true => Writer::compressed(out, start.header())?,
            false => Writer::new(out, start.header())?,
        };
        for (key, bytes) in files.iter().filter(|(&key, _)| !carried.contains(key)) {
            StoredFile::parts(key, bytes).try_for_each(|part| writer.write_event(part))?;
        }
        writer.flush()?;
        let out = writer.into_inner();
        io::copy(&mut chunks, out).and_then(|_| out.flush())
    };
    create(&output, write).with_context(cannot_write)?;

    warn(&report, &args.file);
    errors::note(format_args!(
        "wrote {}, with {} files of {} bytes in all",
        output.display(),
        grouped(files.len() as u64),
        grouped(files.values().map(|bytes| bytes.len() as u64).sum()),
    ));
    Ok(ExitCode::SUCCESS)
}

fn open(path: &Path) -> Result<Reader> {
    ensure!(
        fs::metadata(path)?.is_file(),
        "it is read more than once, so it must be a regular file"
    );
    let reader = Reader::open(path, &Default::default())?;
    ensure!(
        reader.format() == Format::Trace,
        "only a trace of ibs record can carry files"
    );
    Ok(reader)
}

fn stored_keys(mut reader: Reader) -> Result<BTreeSet<String>> {
    let mut keys = BTreeSet::new();
    while let Some(event) = reader.next_event()? {
        if let Event::StoredFile(part) = event {
            keys.insert(part.key);
        }
    }
    Ok(keys)
}

/// An earlier archive may be replaced, but no other recording.
fn check_output(output: &Path, trace: &Path) -> Result<()> {
    if output == Path::new("-") {
        ensure!(!io::stdout().is_terminal(), "it is a terminal");
    } else if crate::input::is_recording(output) {
        let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino()));
        ensure!(identity(output)? != identity(trace)?, "it is the trace");
        let first = Reader::open(output, &Default::default())?.next_event()?;
        let is_archive = matches!(first, Some(Event::StoredFile(_)));
        ensure!(is_archive, "it is a recording");
    }
    Ok(())
}

/// A regular file is replaced only once the new one is whole. Like a trace, it has mode 0600.
fn create(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if path == Path::new("-") {
        return write(&mut io::stdout().lock());
    }
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return write(&mut File::create(path)?);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    write(file.as_file_mut())?;
    file.persist(path)?;
    Ok(())
}

fn warn(report: &Report, trace: &Path) {
    for warning in &report.warnings {
        errors::warn(format_args!("{}: {warning}", trace.display()));
    }
    for object in &report.objects {
        if let Some(problem) = &object.problem {
            errors::warn(format_args!("{} is left out: {problem}", object.path));
        }
    }
}
