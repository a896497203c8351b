// SPDX-License-Identifier: MIT OR GPL-2.0

//! A recording that is read while it is made, and never stored.

use std::fs::File;
use std::os::fd::AsRawFd;

use ibs_trace::Reader;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::pipe::{pipe_with, PipeFlags};

use crate::error::Error;
use crate::options::Options;
use crate::recorder::{record, Summary};
use crate::warning::Warning;

/// As [`record`], but another thread calls `read` with the trace as it grows, and
/// [`Options::output`] is ignored. Something arrives at least once a second.
///
/// If `read` returns early, the recording ends within a second, with a
/// [`Summary::write_error`]. If `read` is slow, samples are lost and counted.
pub fn stream<T: Send>(
    options: &Options,
    warn: impl FnMut(Warning),
    read: impl FnOnce(Result<Reader, ibs_trace::Error>) -> T + Send,
) -> Result<(Summary, T), Error> {
    let failed = Error::system("start the reader");
    let (source, sink) = pipe_with(PipeFlags::CLOEXEC).map_err(|errno| failed(errno.into()))?;
    let mut options = options.clone();
    options.output = format!("/proc/self/fd/{}", sink.as_raw_fd()).into();
    std::thread::scope(|scope| {
        // The reader inherits this mask, so that every signal goes to the recorder.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let reader = std::thread::Builder::new().spawn_scoped(scope, || {
            read(Reader::new(File::from(source), &Default::default()))
        });
        let restored = mask.and_then(|mask| mask.thread_set_mask());
        let reader = reader.map_err(&failed)?;
        let summary = match restored {
            Ok(()) => record(&options, warn),
            Err(errno) => Err(failed(errno.into())),
        };
        drop(sink);
        let read = reader.join();
        Ok((
            summary?,
            read.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        ))
    })
}
