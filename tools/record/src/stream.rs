// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording that is read while it is made, and never stored.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::panic::resume_unwind;

use ibs_trace::Reader;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::pipe::{pipe_with, PipeFlags};

use crate::error::Error;
use crate::options::Options;
use crate::recorder::{record_with, Summary};
use crate::warning::Warning;

/// As [`crate::record`], but another thread calls `read` with the trace as it grows, and the
/// options of the output are ignored. Something arrives at least once a second.
///
/// If `read` returns early, the recording ends within a second, with a
/// [`Summary::write_error`]. If `read` is slow, samples are lost and counted.
pub fn stream<T: Send>(
    options: &Options,
    mut warn: impl FnMut(Warning),
    read: impl FnOnce(Result<Reader, ibs_trace::Error>) -> T + Send,
) -> Result<(Summary, T), Error> {
    let failed = Error::system("start the reader");
    let (source, sink) = pipe_with(PipeFlags::CLOEXEC).map_err(|errno| failed(errno.into()))?;
    let mut options = options.clone();
    options.output = "the reader's pipe".into();
    (options.output_fd, options.compress) = (Some(sink.as_raw_fd()), Some(false));
    std::thread::scope(|scope| {
        let mut reader = None;
        // A command can be forked only while this is the only thread.
        let summary = record_with(&options, &mut warn, || {
            // The reader inherits this mask, so that every signal goes to the recorder.
            let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
            let spawned = std::thread::Builder::new().spawn_scoped(scope, || {
                read(Reader::new(File::from(source), &Default::default()))
            });
            let restored = mask.and_then(|mask| mask.thread_set_mask());
            reader = Some(spawned.map_err(&failed)?);
            restored.map_err(|errno| failed(errno.into()))
        });
        drop(sink);
        let read = reader.map(|reader| reader.join());
        let read = read
            .transpose()
            .unwrap_or_else(|panic| resume_unwind(panic));
        Ok((summary?, read.expect("a recording starts its reader")))
    })
}
