// SPDX-License-Identifier: GPL-2.0

//! The shell script that runs a job's commands, and the results in what it prints.

use crate::programs;

/// The script prints this after each command, followed by the command's index and exit status.
const END_OF_COMMAND: &str = "#### command and exit status: ";

/// A script that runs all of `commands`, from the root of the checkout.
pub fn write(commands: &[String]) -> String {
    // The guest's two streams travel apart, and could be mixed in the middle of a line.
    let mut script = String::from("exec 2>&1\nPATH=$PWD/build/guest:$PATH\n");
    for (index, command) in commands.iter().enumerate() {
        // A pattern must not become the names of files, nor a program's name a builtin of bash.
        let line = match programs::with_cases(command) {
            Some((path, patterns)) => format!("set -f; {path} {patterns}"),
            None => command.clone(),
        };
        script += &format!("( {line}\n)\necho \"{END_OF_COMMAND}{index} $?\"\n");
    }
    script
}

/// What has been learnt about one job.
#[derive(Default)]
pub struct Results {
    pub passed: usize,
    /// The name of each case that failed, or what else went wrong.
    pub failures: Vec<String>,
    /// The lines of output, less the script's own.
    pub lines: Vec<String>,
}

impl Results {
    /// Adds the results in `output`, which the script for `commands` printed.
    pub fn read(&mut self, commands: &[String], output: &str) {
        let mut ended = 0;
        let mut before = (self.passed, self.failures.len());
        for line in output.lines() {
            // A command's last line may lack its newline.
            let (text, end) = line.split_once(END_OF_COMMAND).unwrap_or((line, ""));
            if !text.is_empty() {
                self.read_line(text);
            }
            let status = end.strip_prefix(&format!("{ended} "));
            if let Some((command, status)) = commands.get(ended).zip(status) {
                if self.failures.len() == before.1 {
                    self.judge(command, status, self.passed > before.0);
                }
                before = (self.passed, self.failures.len());
                ended += 1;
            }
        }
        if let Some(command) = commands.get(ended) {
            self.fail(&format!("{command}: it did not end"));
        }
    }

    pub fn fail(&mut self, what: &str) {
        self.read_line(&format!("FAIL {what}"));
    }

    /// Judges a command that has not reported a failure itself.
    fn judge(&mut self, command: &str, status: &str, has_reported: bool) {
        let must_report = programs::with_cases(command).is_some() || command.contains("cargo test");
        if status != "0" {
            self.fail(&format!("{command}: exit status {status}"));
        } else if !has_reported && must_report {
            self.fail(&format!("{command}: it reported no case"));
        } else if !has_reported {
            self.read_line(&format!("ok {command}"));
        }
    }

    fn read_line(&mut self, line: &str) {
        if is_pass(line) {
            self.passed += 1;
        } else if let Some(name) = failed_case(line) {
            self.failures.push(name.to_owned());
        }
        // The runner's closing line must be the only one of its form.
        if !line.starts_with("test result: ") {
            self.lines.push(line.to_owned());
        }
    }
}

/// Besides `ok NAME` and `FAIL NAME`, these two know the lines of Rust's test harness.
pub fn is_pass(line: &str) -> bool {
    line.starts_with("ok ") || line.starts_with("test ") && line.ends_with(" ... ok")
}

fn failed_case(line: &str) -> Option<&str> {
    line.strip_prefix("FAIL ")
        .or_else(|| line.strip_prefix("FAILED "))
        .or_else(|| line.strip_prefix("test ")?.strip_suffix(" ... FAILED"))
}
