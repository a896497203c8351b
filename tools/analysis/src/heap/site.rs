// SPDX-License-Identifier: MIT OR GPL-2.0

//! Cuts a call stack down to the first frames that the user wrote.

use ibs_symbols::{Frame, Location};
use serde::Serialize;

/// Enough to tell apart the callers of a wrapper around a wrapper. More would split one line's
/// blocks among many rows.
const SITE_FRAMES: usize = 3;

/// How the file names of the C library, the languages' libraries and the allocators start.
const LIBRARIES: &[&str] = &[
    "ld-linux",
    "libc.so",
    "libc-2.",
    "libc++",
    "libgcc_s.",
    "libibs-heap-",
    "libjemalloc",
    "libmimalloc",
    "libstd-",
    "libstdc++.",
    "libtcmalloc",
];

/// Parts of the paths of their sources that are compiled into programs.
const SOURCES: &[&str] = &[
    "/include/c++/",
    "/library/alloc/src/",
    "/library/core/src/",
    "/library/std/src/",
    "/hashbrown-",
];

/// How the names of their functions start. This decides only where the source is not known.
const NAMESPACES: &[&str] = &[
    "std::",
    "__gnu_cxx::",
    "__cxa_",
    "alloc::",
    "core::",
    "hashbrown::",
];

/// How the names of the functions start that a compiler puts between a program and its allocator.
const SHIMS: &[&str] = &["operator new", "__rust_", "__rdl_", "__rustc"];

/// Where in a program some blocks were allocated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct AllocationSite {
    /// Its frames are the first three outside the allocator and the standard libraries, whether
    /// inlined or called. A recursive function counts once.
    #[serde(flatten)]
    pub location: Location,
    /// What a pool called the blocks.
    pub name: Option<String>,
}

impl AllocationSite {
    /// `calls` has the innermost first, and is read only as far as needed.
    pub(super) fn new(calls: impl Iterator<Item = Location>, name: Option<&str>) -> Self {
        let (mut innermost, mut site) = (None, None::<Location>);
        for mut call in calls {
            innermost.get_or_insert_with(|| call.clone());
            let is_named = !call.frames.is_empty();
            call.frames.retain(|frame| !is_standard(frame));
            if is_library(&call.object) || is_named && call.frames.is_empty() {
                continue;
            }
            let frames = std::mem::take(&mut call.frames);
            let kept = &mut site.get_or_insert(call).frames;
            for frame in frames {
                if kept.iter().all(|inner| inner.function != frame.function) {
                    kept.push(frame);
                }
            }
            kept.truncate(SITE_FRAMES);
            // A frame cannot stand for code without a name, so the callers of that are left out.
            if kept.len() == SITE_FRAMES || !is_named {
                break;
            }
        }
        let mut location = site.or(innermost).unwrap_or_default();
        location.entry = 0;
        let name = name.map(String::from);
        Self { location, name }
    }
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn is_library(object: &str) -> bool {
    starts_with_any(object.rsplit('/').next().unwrap_or(object), LIBRARIES)
}

/// Whether `frame` is of a language's own library, or leads to its allocator.
pub(crate) fn is_standard(frame: &Frame) -> bool {
    let function = frame.function.as_deref().unwrap_or_default();
    if function == "_start" || starts_with_any(function, SHIMS) {
        return true;
    }
    match &frame.file {
        Some(file) => SOURCES.iter().any(|part| file.contains(part)),
        None => starts_with_any(qualified_name(function), NAMESPACES),
    }
}

/// Skips the return type of a C++ template, or the `<` of a Rust method.
fn qualified_name(function: &str) -> &str {
    if let Some(method) = function.strip_prefix('<') {
        // An implementation for every `T` belongs to the crate of its trait.
        return method.strip_prefix("T as ").unwrap_or(method);
    }
    let (mut depth, mut start) = (0, 0);
    for (index, byte) in function.bytes().enumerate() {
        match byte {
            b'<' => depth += 1,
            b'>' => depth -= 1,
            b'(' if depth == 0 => break,
            b' ' if depth == 0 && !function[..index].ends_with("operator") => start = index + 1,
            _ => {}
        }
    }
    &function[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is `FUNCTION` or `FUNCTION@FILE`.
    fn call(object: &str, frames: &[&str]) -> Location {
        let mut call = Location::default();
        call.object = object.into();
        call.frames.extend(frames.iter().map(|text| {
            let (mut frame, mut parts) = (Frame::default(), text.split('@').map(String::from));
            (frame.function, frame.file) = (parts.next(), parts.next());
            frame
        }));
        call
    }

    fn functions<const N: usize>(calls: [Location; N]) -> Vec<String> {
        let site = AllocationSite::new(calls.into_iter(), None);
        let frames = site.location.frames.into_iter();
        frames.filter_map(|frame| frame.function).collect()
    }

    #[test]
    fn libraries_and_inlined_containers_are_skipped() {
        let inlined = ["push_back@/usr/include/c++/12/vector", "fill@a.cc"];
        let calls = [
            call("/usr/lib/libstdc++.so.6.0.30", &["operator new(long)"]),
            call("/a", &inlined),
            call("/a", &["main@a.cc"]),
            call("/usr/lib/libc.so.6", &[]),
            call("/a", &["_start"]),
        ];
        assert_eq!(functions(calls), ["fill", "main"]);
    }

    #[test]
    fn names_decide_where_there_are_no_lines() {
        for (function, expected) in [
            ("void std::vector<int, A<int> >::grow<int>(int)", true),
            (
                "std::vector<int, std::allocator<int> > make<int>(int)",
                false,
            ),
            ("load(std::string const&)", false),
            ("<alloc::vec::Vec<T> as core::clone::Clone>::clone", true),
            ("<T as alloc::string::ToString>::to_string", true),
            ("<app::Tree as core::clone::Clone>::clone", false),
            ("__rustc::__rust_alloc@src/main.rs", true),
            ("core::Engine::start()@engine.cc", false),
        ] {
            let frame = &call("/a", &[function]).frames[0];
            assert_eq!(is_standard(frame), expected, "{function}");
        }
    }

    #[test]
    fn a_site_has_three_functions_and_recursion_counts_once() {
        let names = ["node", "build", "build", "load", "main"];
        let calls = names.map(|name| call("/a", &[name]));
        assert_eq!(functions(calls), ["node", "build", "load"]);
    }

    #[test]
    fn a_stack_of_only_library_code_keeps_its_innermost_call() {
        let calls = ["fopen", "_dl_init"].map(|name| call("/lib/libc.so.6", &[name]));
        assert_eq!(functions(calls), ["fopen"]);
    }
}
