// SPDX-License-Identifier: MIT OR GPL-2.0

//! Copies the recorded binaries to the user's cache.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::mpsc::Sender;

use ibs_symbols::{executable_key, Cache};
use rustix::fs::{statx, AtFlags, StatxFlags, CWD};

use super::binaries::{is_file_of, Binary};
use super::worker::{Reply, Task};
use crate::warning::Warning;

/// The most binaries that are held open until the end. Each takes two descriptors.
const MAX_DEFERRED: usize = 256;

/// Copying competes with the recorded program for memory and disks, so it waits for the end of
/// the recording. An open file keeps its file system from being unmounted, though. So only those
/// files wait whose mount the recorder keeps busy anyway.
pub struct Copier {
    /// It is opened when it is first needed.
    cache: Option<io::Result<Cache>>,
    open_cache: fn() -> io::Result<Cache>,
    busy_mounts: [Option<u64>; 2],
    deferred: Vec<Binary>,
    has_warned: bool,
    replies: Sender<Reply>,
}

impl Copier {
    pub fn new(open_cache: fn() -> io::Result<Cache>, replies: Sender<Reply>) -> Self {
        Self {
            cache: None,
            open_cache,
            busy_mounts: ["/", "."].map(|path| mount(CWD, path)),
            deferred: Vec::new(),
            has_warned: false,
            replies,
        }
    }

    fn copy(&mut self, binary: &Binary) {
        let Err(error) = self.try_copy(binary) else {
            return;
        };
        // A report can still find a visible file, and says so itself if it does not.
        if !binary.is_visible && !std::mem::replace(&mut self.has_warned, true) {
            let (path, why) = (binary.mapping.path.clone(), error.to_string());
            let _ = (self.replies).send(Reply::Warning(Warning::NotCached { path, why }));
        }
    }

    fn try_copy(&mut self, binary: &Binary) -> io::Result<()> {
        let cache = self.cache.get_or_insert_with(self.open_cache).as_mut();
        let cache = cache.map_err(|error| io::Error::other(error.to_string()))?;
        let Some(key) = executable_key(&binary.mapping).filter(|_| cache.is_enabled()) else {
            return Ok(());
        };
        let mut add = |key: &str, file: &File| {
            // The file may have been overwritten since it was opened, or be overwritten meanwhile.
            cache.add(key, file, || {
                self.replies.send(Reply::Progress).is_ok() && is_file_of(file, &binary.mapping)
            })
        };
        add(&key, &binary.file)?;
        let debug_key = key.replace("/executable", "/debuginfo");
        (binary.debug_file()).map_or(Ok(()), |file| add(&debug_key, &file))
    }
}

impl Task for Copier {
    type Request = Binary;

    const NAME: &str = "ibs-copy";

    fn run(&mut self, binaries: Vec<Binary>) {
        for binary in binaries {
            let mount = mount(&binary.file, "");
            let may_wait = mount.is_some() && self.busy_mounts.contains(&mount);
            match may_wait && self.deferred.len() < MAX_DEFERRED {
                true => self.deferred.push(binary),
                false => self.copy(&binary),
            }
        }
    }

    fn is_polling(&self) -> bool {
        false
    }

    fn finish(&mut self) {
        let mut deferred = std::mem::take(&mut self.deferred);
        // If the cache fills up, those that a report could not find otherwise come first.
        deferred.sort_by_key(|binary| binary.is_visible);
        deferred.iter().for_each(|binary| self.copy(binary));
    }
}

fn mount(folder: impl AsFd, path: &str) -> Option<u64> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let status = statx(folder, path, flags, StatxFlags::MNT_ID);
    Some(status.ok()?.stx_mnt_id)
}
