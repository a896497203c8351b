// SPDX-License-Identifier: MIT OR GPL-2.0

//! Fetches files by build id with elfutils' client, which has the cache and the settings that gdb uses.

use crate::elf::to_path;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, Default)]
pub(crate) struct Client {
    /// Why no more requests are made. A server that does not answer would delay each of them.
    failure: Arc<OnceLock<String>>,
}

impl Client {
    /// The file of `kind` `executable` or `debuginfo`, or `None` if no server has it.
    pub fn find(&self, kind: &str, build_id: &str) -> Result<Option<PathBuf>, String> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let give_up = |why| self.failure.get_or_init(|| why).clone();
        let output = Command::new("debuginfod-find")
            .args([kind, build_id])
            .env("LC_ALL", "C")
            .output()
            .map_err(|error| {
                give_up(format!(
                    "DEBUGINFOD_URLS is set, but elfutils' debuginfod-find cannot be run: {error}"
                ))
            })?;
        if output.status.success() {
            return Ok(Some(to_path(output.stdout.trim_ascii_end())));
        }
        // The client tells its reasons apart only in its message, which ends with a `strerror`.
        let message = String::from_utf8_lossy(&output.stderr);
        let reason = message.trim_end().rsplit(": ").next().unwrap_or_default();
        let why = format!("the request to debuginfod failed: {reason}");
        match reason {
            "No such file or directory" => Ok(None),
            "Timer expired" => Err(give_up(why)),
            _ => Err(why),
        }
    }
}
