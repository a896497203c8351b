// SPDX-License-Identifier: MIT OR GPL-2.0

//! What `record`, `selftest` and `manuals` do before they need a driver.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The status and the standard error of `ibs LINE`.
fn ibs(directory: &Path, line: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_ibs"))
        .args(line.split(' '))
        .current_dir(directory)
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_mistake_is_named_and_costs_no_trace() {
    let directory = tempfile::tempdir().unwrap();
    let trace = directory.path().join("ibs.data");
    fs::write(&trace, "earlier").unwrap();
    for (line, status, message) in [
        ("record", 1, "say what to sample"),
        (
            "record no-such-program",
            127,
            "cannot run no-such-program: command not found",
        ),
        ("record ./\x1b[2J", 127, "cannot run ./\\u{1b}[2J"),
        ("record ./ibs.data", 126, "Permission denied"),
        ("record /", 126, "Is a directory"),
        ("record -C 65000 true", 1, "CPU 65000 is not online"),
        ("record -C 3-1 true", 2, "neither a CPU nor a range"),
        ("record -c 1,000 true", 2, "such as 65536, 0x10000 or 64k"),
        ("record -a -p 1", 2, "cannot be used with"),
        ("record -p 0", 2, "--pid"),
        ("record -p 1 -t 1", 2, "cannot be used with"),
        ("record -a --cgroup /", 2, "cannot be used with"),
        ("record -F 99 -c 64k true", 2, "cannot be used with"),
        ("record -F 0 true", 1, "at least 1"),
        ("record -m 2G true", 2, "from 1 to 1G"),
        ("record --duration 0 -a", 2, "such as 10, 2.5s"),
        ("record -D -1 -a", 1, "needs a command or --control"),
        ("record --control fifo:ibs.data true", 1, "not a named pipe"),
        ("record --control fd:99 true", 1, "cannot use descriptor 99"),
        ("record --mappings strace true", 2, "auto, perf, ptrace"),
        ("record --user --kernel true", 2, "cannot be used with"),
        ("record --source dram true", 2, "local-dram, remote-dram"),
        ("record --code 401000-402000 true", 2, "as 0x401000"),
        ("record -e cycles true", 2, "op, fetch, loads, stores"),
        ("selftest --samples 1", 2, "from 100 to 20000"),
    ] {
        let (got, said) = ibs(directory.path(), line);
        assert!(
            got == status && said.contains(message),
            "{line}: {got} {said}"
        );
    }
    assert_eq!(fs::read_to_string(trace).unwrap(), "earlier");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_trace_goes_neither_to_a_terminal_nor_among_messages() {
    let record = format!("'{}' record -o - true", env!("CARGO_BIN_EXE_ibs"));
    let in_terminal = format!("script -qec \"{record}\" /dev/null");
    for (line, message) in [
        (in_terminal, "not for a terminal"),
        (format!("{record} 2>&1"), "leave out 2>&1"),
    ] {
        let output = Command::new("sh").args(["-c", &line]).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(said.contains(message), "{line}: {said}");
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn manuals_cover_the_visible_subcommands() {
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(ibs(directory.path(), "manuals ."), (0, String::new()));
    let read = |path: &str| fs::read_to_string(directory.path().join(path));
    for name in ["doctor", "record", "report", "export", "selftest"] {
        assert!(read(&format!("man/man1/ibs-{name}.1"))
            .unwrap()
            .contains("SYNOPSIS"));
    }
    assert!(read("man/man1/ibs-manuals.1").is_err());
    for script in [
        "bash-completion/completions/ibs",
        "zsh/vendor-completions/_ibs",
        "fish/vendor_completions.d/ibs.fish",
    ] {
        assert!(read(script).unwrap().contains("l3-miss"), "{script}");
    }
}
