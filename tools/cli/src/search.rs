// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options that say where to find binaries and their debug files.

use std::env;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{ensure, Result};
use ibs_analysis::SearchPaths;
use ibs_symbols::Cache;

#[derive(clap::Args)]
pub struct Search {
    /// Look for the traced machine's binaries under this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Also look for debug files in this folder's .build-id tree; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
}

impl Search {
    pub fn paths(&self) -> Result<SearchPaths> {
        for dir in self.symfs.iter().chain(&self.debug_dir) {
            ensure!(dir.is_dir(), "{} is not a folder", dir.display());
        }
        let mut paths = SearchPaths::default();
        paths.symfs = self.symfs.clone();
        paths.debug_dirs = self.debug_dir.clone();
        paths.debuginfod = env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty());
        if let Ok(cache) = Cache::of_user() {
            paths.stores.push(Arc::new(cache));
        }
        Ok(paths)
    }
}
