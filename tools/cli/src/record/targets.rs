// SPDX-License-Identifier: MIT OR GPL-2.0

//! The options that say which tasks and CPUs to sample.

use std::path::PathBuf;

use ibs_record::{CpuList, Options, Scope};

use super::values::{self, merged, Ids};

#[derive(clap::Args)]
pub struct Targets {
    /// Sample these processes and their descendants, such as 1234,1240
    #[arg(short, long, group = "scope", value_name = "PIDS", value_parser = values::ids)]
    pid: Vec<Ids>,

    /// Sample these threads alone
    #[arg(short, long, group = "scope", value_name = "TIDS", value_parser = values::ids)]
    tid: Vec<Ids>,

    /// Sample the tasks in and below this cgroup: a directory, or a name as in /proc/PID/cgroup
    #[arg(short = 'G', long, group = "scope", value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Sample only on these CPUs, such as 0-3,8
    #[arg(short = 'C', long = "cpu", value_name = "CPUS")]
    pub cpus: Option<CpuList>,
}

impl Targets {
    /// Without any target, the scope is the command, or with `all_cpus` the whole machine.
    pub fn apply(self, options: &mut Options, all_cpus: bool) {
        options.scope = match self.cgroup {
            Some(path) => Scope::Cgroup(path),
            None if !self.pid.is_empty() => Scope::Processes(merged(self.pid)),
            None if !self.tid.is_empty() => Scope::Threads(merged(self.tid)),
            None if all_cpus => Scope::System,
            None => Scope::Command,
        };
        options.cpus = self.cpus;
    }
}
