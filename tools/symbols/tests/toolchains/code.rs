// SPDX-License-Identifier: MIT OR GPL-2.0

//! Code that has no ordinary symbol.

use crate::lab::{describe, hex, line_of, Lab};
use ibs_symbols::Status;

/// The addresses that `awk` prints from the disassembly of `function`.
fn disassembled(lab: &Lab, file: &str, function: &str, awk: &str) -> Vec<u64> {
    let script =
        format!("objdump --no-show-raw-insn --disassemble={function} {file} | awk '{awk}'");
    lab.run(&script).lines().map(hex).collect()
}

#[test]
fn each_call_through_the_plt_leads_to_a_stub_with_the_name_of_its_function() {
    let lab = Lab::new("true");
    for (target, linkers) in [("-m64", "bfd lld gold"), ("-m32", "bfd lld")] {
        lab.run(&format!(
            "cc {target} -shared -fPIC library.c -o library.so"
        ));
        for linker in linkers.split(' ') {
            let ibt = match linker {
                "lld" => "-fcf-protection -Wl,-z,force-ibt",
                "gold" => "",
                _ => "-fcf-protection -Wl,-z,ibtplt",
            };
            for flags in ["", "-fno-pie -no-pie", "-Wl,-z,now", ibt] {
                let flags = format!("{target} -fuse-ld={linker} {flags}");
                lab.run(&format!("cc {flags} calls.c ./library.so -o calls"));
                let stubs = disassembled(
                    &lab,
                    "calls",
                    "calls",
                    "$2 == \"call\" && !/thunk/ { print $3 }",
                );
                let (found, _) = lab.locate_all(&lab.load("calls"), &stubs);
                let expected = [
                    "first@plt",
                    "second(int)@plt",
                    "addressed@plt",
                    "indirect@plt",
                ];
                assert_eq!(
                    Vec::from_iter(found.iter().map(describe)),
                    expected,
                    "{flags}"
                );
            }
        }
    }
}

#[test]
fn a_lazy_stub_is_one_function_and_the_loaders_entry_has_no_name() {
    for flags in ["", "-fcf-protection -Wl,-z,ibtplt"] {
        let lab = Lab::new(&format!(
            "cc -shared -fPIC library.c -o library.so; cc {flags} calls.c ./library.so -o calls; strip calls"
        ));
        let pushes = lab
            .run("objdump -d --no-show-raw-insn -j .plt calls | awk '$2 == \"push\" { print $1 }'");
        let pushes = Vec::from_iter(pushes.lines().map(hex));
        let (found, _) = lab.locate_all(&lab.load("calls"), &pushes);
        let mut names = Vec::from_iter(found.iter().map(describe));
        assert_eq!(names.remove(0), "");
        names.sort();
        // The name of the indirect function went with the symbol table.
        assert_eq!(names, ["", "first@plt", "second(int)@plt"], "{flags}");
    }
}

#[test]
fn a_static_program_has_stubs_for_its_indirect_functions() {
    for linker in ["bfd", "lld"] {
        let lab = Lab::new(&format!(
            "cc -static -fuse-ld={linker} calls.c library.c -o calls"
        ));
        let calls = disassembled(&lab, "calls", "calls", "$2 == \"call\" { print $3 }");
        let name = lab.name(&lab.load("calls"), calls[3]);
        assert_eq!(name.as_deref(), Some("indirect@plt"), "{linker}");
    }
}

#[test]
fn assembly_without_sizes_or_types_has_names_and_lines() {
    let lab = Lab::new("cc -g -shared -nostdlib handwritten.s -o code.so");
    let nops = lab.run("objdump -d --no-show-raw-insn code.so | awk '$2 == \"nop\" { print $1 }'");
    let nops = Vec::from_iter(nops.lines().map(hex));
    let program = lab.load("code.so");

    let names = [
        "bare", "typed", "local", "sized", "unwound", "dotted", "last",
    ];
    let (found, _) = lab.locate_all(&program, &nops);
    let line = |name| line_of("handwritten.s", &format!("# in {name}"));
    let expected = names.map(|name| format!("{name} handwritten.s:{}", line(name)));
    assert_eq!(Vec::from_iter(found.iter().map(describe)), expected);

    // `typed` must not take the code of `local`, whose symbol is gone.
    lab.run("strip code.so");
    let (found, _) = lab.locate_all(&program, &nops);
    let expected = ["", "", "", "sized", "unwound", "", ""];
    assert_eq!(Vec::from_iter(found.iter().map(describe)), expected);
}

#[test]
fn a_stripped_program_keeps_its_functions_apart() {
    for flags in ["", "-m32", "-static -fuse-ld=lld"] {
        let lab = Lab::new(&format!("cc -O2 {flags} hot.c -o full; strip full -o prog"));
        let [hot, main, mark] = ["hot", "main", "mark"].map(|name| lab.address("full", name));
        let (found, status) = lab.locate_all(&lab.load("prog"), &[hot, mark, main + 1]);
        let labels = Vec::from_iter(found.iter().map(|location| location.label()));
        assert_eq!(
            labels,
            [hot, hot, main].map(|start| format!("prog+{start:#x}"))
        );
        assert_eq!((found[1].function(), status), (None, Status::Stripped));
    }
}

#[test]
fn minidebuginfo_names_functions() {
    let lab =
        Lab::new("cc -O2 hot.c -o full; objcopy --only-keep-debug full mini; strip -K hot mini");
    let mark = lab.address("full", "mark");
    for (pack, name) in [
        ("xz", Some("hot")),
        ("xz --check=crc32 --block-size=512", Some("hot")),
        ("xz | head -c 100", None),
    ] {
        lab.run(&format!(
            "<mini {pack} >mini.xz; objcopy -S --add-section .gnu_debugdata=mini.xz full prog"
        ));
        assert_eq!(lab.name(&lab.load("prog"), mark).as_deref(), name, "{pack}");
    }
}

#[test]
fn a_stripped_go_program_has_the_names_and_lines_of_its_dwarf() {
    let lab = Lab::new("true");
    let external = "-ldflags=-linkmode=external";
    for flags in [
        "",
        "-buildmode=pie",
        external,
        &format!("-buildmode=pie {external}"),
    ] {
        lab.run(&format!(
            "GOCACHE=$PWD/cache GOPATH=$PWD/go GOPROXY=off go build {flags} -o full hot.go; strip full -o prog"
        ));
        let code = ["main.hot", "main.main", "runtime.gcDrain"].map(|function| {
            let addresses = disassembled(&lab, "full", function, "/^ +[0-9a-f]+:/ { print $1 }");
            let (found, status) = lab.locate_all(&lab.load("prog"), &addresses);
            assert!(found.iter().all(|at| at.function() == Some(function)));
            assert_eq!(status, Status::Lines);
            (addresses, found)
        });
        let line = format!("main.hot hot.go:{}", line_of("hot.go", "// mark"));
        assert!(code[0].1.iter().any(|at| describe(at) == line), "{flags}");
        let (addresses, found) = &code[2];
        let (from_dwarf, _) = lab.locate_all(&lab.load("full"), addresses);
        for (own, other) in found.iter().zip(from_dwarf) {
            let [own, other] = [own, &other].map(|at| (&at.frames[0].file, at.frames[0].line));
            assert_eq!(own, other, "{flags}");
        }
    }
}

#[test]
fn code_that_the_linker_dropped_lends_no_lines_to_other_code() {
    for flags in ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-gdwarf-4"] {
        let lab = Lab::new(&format!(
            "cc -O2 -c hot.c; cc -O2 -g {flags} -ffunction-sections -Wl,--gc-sections hot.o unused.c -o prog"
        ));
        let (program, mark) = (lab.load("prog"), lab.address("prog", "mark"));
        assert_eq!(describe(&lab.locate(&program, mark)), "hot", "{flags}");
    }
}

#[test]
fn a_damaged_binary_is_read_without_a_panic() {
    let lab = Lab::new("cc -O2 -g hot.c -o prog");
    let (program, mark) = (lab.load("prog"), lab.address("prog", "mark"));
    let whole = std::fs::read(lab.path("prog")).unwrap();
    let mut named = 0;
    let places = (0..whole.len() - 8).step_by(8);
    let places = Vec::from_iter(places.filter(|&at| whole[at..at + 8] != [0; 8]));
    for &at in &places {
        let mut damaged = whole.clone();
        damaged[at..at + 8].fill(0xff);
        std::fs::write(lab.path("prog"), damaged).unwrap();
        named += usize::from(lab.name(&program, mark).is_some());
    }
    assert!(places.len() / 2 < named && named < places.len(), "{named}");
}
