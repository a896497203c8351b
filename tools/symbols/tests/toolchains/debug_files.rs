// SPDX-License-Identifier: MIT OR GPL-2.0

//! Debug information in other files than the binary.

use crate::lab::{describe, line_of, Lab, Program};
use ibs_symbols::Status;

const BUILD: &str = "cc -O2 -g -Wl,--build-id=0xabcdef01 hot.c -o prog";
const SPLIT: &str = "objcopy --only-keep-debug prog apart; strip prog";
const BY_ID: &str = "debug/.build-id/ab/cdef01";

struct Case {
    lab: Lab,
    program: Program,
    mark: u64,
}

impl Case {
    /// `build` makes `prog`, and `pack` changes it into what runs. `--debug-dir` is `debug`.
    fn new(build: &str, pack: &str) -> Self {
        let mut lab = Lab::new(&format!("mkdir -p debug/.build-id/ab; {build}"));
        lab.search.debug_dirs = vec![lab.path("debug")];
        let mark = lab.address("prog", "mark");
        lab.run(pack);
        let program = lab.load("prog");
        Self { lab, program, mark }
    }

    fn after(&self, script: &str) -> (String, Status) {
        self.lab.run(script);
        let (found, status) = self.lab.locate_all(&self.program, &[self.mark]);
        (describe(&found[0]), status)
    }

    #[track_caller]
    fn has_all_after(&self, script: &str) {
        let [inner, outer] = ["mark:", "+= inner"].map(|mark| line_of("hot.c", mark));
        let frames = format!("inner hot.c:{inner}, hot hot.c:{outer}");
        assert_eq!(self.after(script), (frames, Status::Lines), "{script}");
    }

    #[track_caller]
    fn has_nothing_after(&self, script: &str, status: Status) {
        assert_eq!(self.after(script), (String::new(), status), "{script}");
    }
}

#[test]
fn a_debug_link_is_followed_with_or_without_a_build_id() {
    for id in ["sha1", "none"] {
        let build = format!("cc -O2 -g -Wl,--build-id={id} hot.c -o prog");
        let case = Case::new(
            &build,
            &format!("{SPLIT}; objcopy --add-gnu-debuglink=apart prog"),
        );
        case.has_all_after("true");
        case.has_all_after("mkdir .debug; mv apart .debug");
        case.has_all_after("mkdir -p debug/$PWD; mv .debug/apart debug/$PWD");
        case.has_nothing_after("rm debug/$PWD/apart", Status::Stripped);
        let other = format!("cc -O1 -g -Wl,--build-id={id} hot.c -o apart");
        case.has_nothing_after(&other, Status::Stripped);
    }
}

#[test]
fn a_debug_link_may_have_the_programs_own_name() {
    let link = "mkdir .debug; mv apart .debug/prog; objcopy --add-gnu-debuglink=.debug/prog prog";
    Case::new(BUILD, &format!("{SPLIT}; {link}")).has_all_after("true");
}

#[test]
fn a_debug_file_without_dwarf_does_not_hide_one_that_has_it() {
    let case = Case::new(
        BUILD,
        &format!("{SPLIT}; objcopy --add-gnu-debuglink=apart prog"),
    );
    case.has_all_after(&format!("strip -g apart -o {BY_ID}.debug"));
    assert_eq!(case.after("rm apart"), ("hot".into(), Status::Symbols));
}

#[test]
fn the_systems_debug_files_are_found_under_symfs() {
    let mut case = Case::new(BUILD, SPLIT);
    case.lab.search.symfs = Some(case.lab.path("root"));
    case.has_all_after(&format!(
        "install -D prog root/$PWD/prog; install -D apart root/usr/lib/{BY_ID}.debug"
    ));
}

#[test]
fn compressed_sections_are_read() {
    for method in ["zlib", "zlib-gnu", "zstd"] {
        let pack = format!("objcopy --compress-debug-sections={method} prog");
        Case::new(BUILD, &pack).has_all_after("readelf -tW prog | grep -q 'COMPRESSED\\|zdebug'");
    }
}

#[test]
fn a_binary_that_is_gone_is_named_from_its_build_id() {
    for flags in [
        "",
        "-m32",
        "-no-pie",
        "-static",
        "-Wl,-z,noseparate-code,-z,max-page-size=0x200000",
        "-Wl,-Ttext-segment=0x10000000,-z,max-page-size=0x10000",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=lld -static",
        "-fuse-ld=lld -Wl,-z,max-page-size=0x200000",
    ] {
        let case = Case::new(
            &format!("{BUILD} {flags}"),
            "mv prog full; strip full -o prog",
        );
        case.has_nothing_after("rm prog", Status::Missing);
        case.has_all_after(&format!("cp full {BY_ID}.debug # {flags}"));
        case.has_all_after(&format!(
            "objcopy --only-keep-debug full {BY_ID}.debug # {flags}"
        ));
        case.has_all_after(&format!("eu-strip full -f {BY_ID}.debug -o rest # {flags}"));
        case.has_all_after("cp /bin/true prog");
        case.has_nothing_after(&format!("cp /bin/true {BY_ID}.debug"), Status::Rebuilt);
        case.has_all_after(&format!("cp full {BY_ID}"));
        case.has_all_after(&format!("rm {BY_ID}; install -D full {BY_ID}/elf"));
    }
}

#[test]
fn what_dwz_moved_out_is_found() {
    let build = format!("{BUILD}; cc -O1 -g hot.c -o twin");
    for version in ["", "--dwarf-5"] {
        let dwz = |name| format!("dwz {version} -m common -M {name} prog twin");
        let case = Case::new(&build, &dwz("$PWD/common"));
        case.has_all_after("true");
        let (frames, _) = case.after("cp twin common");
        assert!(
            frames.contains("hot") && !frames.contains("inner"),
            "{frames}"
        );

        // The name is relative to the debug file, and not to the link that leads to that.
        let case = Case::new(&build, &format!("{}; {SPLIT}", dwz("../common")));
        case.has_all_after(&format!("mv apart debug; ln -s ../../apart {BY_ID}.debug"));

        let case = Case::new(&build, &dwz("/usr/lib/debug/.dwz/package/common"));
        case.has_all_after("install -D common debug/.dwz/package/common");
    }
    Case::new(&build, "dwz -m common -M /absent prog twin").has_all_after(
        "id=$(readelf -n common | sed -n 's/.*Build ID: //p')
        install -D common debug/.build-id/${id:0:2}/${id:2}.debug",
    );
}

#[test]
fn split_dwarf_is_found_in_its_own_files() {
    for compiler in ["cc -gdwarf-4", "cc -gdwarf-5", "clang-19 -gdwarf-5"] {
        let compile = format!("{compiler} -gsplit-dwarf -c ../hot.c");
        let case = Case::new(
            &format!("mkdir out; cd out; {compile} -O2; cc hot.o -o ../prog"),
            "true",
        );
        case.has_all_after("true");
        case.has_all_after("mv out/hot.dwo .");
        case.has_all_after("mv hot.dwo debug");
        let stale =
            format!("rm debug/hot.dwo; cd out; sed -i s/inner/other/ ../hot.c; {compile} -O2");
        let line = line_of("hot.c", "mark:");
        assert_eq!(
            case.after(&stale).0,
            format!("hot hot.c:{line}"),
            "{compiler}"
        );
    }
}

#[test]
fn a_dwarf_package_is_found_by_the_name_of_the_program_or_of_its_debug_file() {
    let case = Case::new(
        "cc -O2 -g -gdwarf-4 -gsplit-dwarf -c hot.c; cc hot.o -o prog; dwp hot.dwo -o prog.dwp; rm hot.dwo",
        &format!("{SPLIT}; objcopy --add-gnu-debuglink=apart prog"),
    );
    case.has_all_after("true");
    case.has_all_after("mv prog.dwp apart.dwp");
    case.has_all_after("mv apart.dwp debug/prog.dwp");
}
