// SPDX-License-Identifier: MIT OR GPL-2.0

//! Counts inlined library code toward the line of the user's that it was inlined at.

use ibs_symbols::{Frame, Location};

use crate::heap::is_standard;

/// Parts of the paths of sources that are installed, beyond the standard libraries.
const INSTALLED: &[&str] = &[
    "/.cargo/registry/",
    "/lib/clang/",
    "/lib/gcc/",
    "/pkg/mod/",
    "/rust/deps/",
    "/rustc/",
    "/usr/include/",
    "/usr/lib/go",
    "/usr/local/go/src/",
    "/usr/local/include/",
];

fn is_installed(frame: &Frame) -> bool {
    let file = frame.file.as_deref().unwrap_or_default();
    is_standard(frame) || INSTALLED.iter().any(|part| file.contains(part))
}

/// Removes the frames of inlined library functions, so that the first frame is the user's own line.
/// The function that was not inlined stays the last frame. If it is a library's too, and nothing
/// of the user's was inlined into it, its own line is the first.
pub fn fold_library_frames(location: &mut Location) {
    let Some((outermost, inlined @ [_, ..])) = location.frames.split_last() else {
        return;
    };
    // All of a program from `cargo install` is installed, and then only the standard library folds.
    let is_library = match location.frames.iter().all(is_installed) {
        true => is_standard,
        false => is_installed,
    };
    let own = inlined.iter().filter(|frame| !is_library(frame));
    let kept = Vec::from_iter(own.chain([outermost]).cloned());
    if kept[0].file.is_some() && kept[0].line.is_some() {
        (location.frames, location.address) = (kept, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VECTOR: &str = "/usr/include/c++/12/bits/stl_vector.h";
    const OPTION: &str = "/rustc/5980/library/core/src/option.rs";
    const CRATE: &str = "/home/a/.cargo/registry/src/index/grep-1.0/src/main.rs";

    #[test]
    fn the_users_frames_and_the_outermost_remain() {
        let boost = "/usr/include/boost/flat_map.hpp";
        let cases: [(&[&str], &[&str]); 6] = [
            (&[VECTOR, boost, "a.h", "a.cc"], &["a.h", "a.cc"]),
            (&["a.rs", OPTION, "b.rs"], &["a.rs", "b.rs"]),
            (&[VECTOR, "less.cc", VECTOR], &["less.cc", VECTOR]),
            (&[OPTION, CRATE, "a.rs"], &["a.rs"]),
            (&[OPTION, CRATE], &[CRATE]),
            (&[OPTION, VECTOR], &[VECTOR]),
        ];
        for (files, expected) in cases {
            let mut location = Location::default();
            location.frames.extend(files.iter().map(|&file| {
                let mut frame = Frame::default();
                (frame.file, frame.line) = (Some(file.into()), Some(1));
                frame
            }));
            fold_library_frames(&mut location);
            let kept = location.frames.iter().filter_map(|f| f.file.as_deref());
            assert_eq!(Vec::from_iter(kept), expected);
        }
    }
}
