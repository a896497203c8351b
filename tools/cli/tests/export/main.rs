// SPDX-License-Identifier: MIT OR GPL-2.0

//! `ibs export`, as a user runs it.

mod failures;
mod names;
mod perf;
mod subject;
mod support;
mod tables;
mod toolkit;

use std::path::{Path, PathBuf};

/// One of the toolkit's files.
fn toolkit_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../trace/tests/data/toolkit")
        .join(name)
}
