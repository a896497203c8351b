// SPDX-License-Identifier: MIT OR GPL-2.0

//! Builds the library that is preloaded into a tracked program. The crate embeds it.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 7] = [
    "cfi.c", "exec.c", "malloc.c", "new.c", "ring.c", "stack.c", "unwind.c",
];

/// Each hook finds its caller by its own frame pointer. Binding every symbol at once keeps the
/// loader out of the hooks.
const FLAGS: &str = "-O2 -Wall -Wextra -D_GNU_SOURCE -U_FORTIFY_SOURCE -shared -fPIC -fno-plt \
    -fvisibility=hidden -fno-omit-frame-pointer -fasynchronous-unwind-tables -fno-builtin-malloc \
    -fno-builtin-calloc -ftls-model=initial-exec -I../../../include \
    -Wl,--build-id,-z,now,-z,noexecstack,-z,separate-code,-Bsymbolic-functions";

fn main() {
    println!("cargo::rerun-if-changed=tracker");
    println!("cargo::rerun-if-changed=../../include/ibs_heap.h");
    let directory = env::var_os("OUT_DIR").expect("cargo sets this");
    let mut cc = Command::new("cc");
    cc.current_dir("tracker").args(FLAGS.split_whitespace());
    cc.arg("-o").arg(Path::new(&directory).join("tracker.so"));
    let output = cc.args(SOURCES).args(["-ldl", "-pthread"]).output();
    let output = output.expect("cannot run cc");
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        println!("cargo::warning={line}");
    }
    assert!(output.status.success(), "cannot build the heap tracker");
}
