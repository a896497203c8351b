// SPDX-License-Identifier: GPL-2.0

//! The tasks that a device is aimed at.

use crate::channel::Channel;
use crate::os::deferred::Work;
use crate::os::task::{ExitWatch, Pid, Scope, TaskRef};
use ibs_core::abi::{self, ibs_config};
use kernel::{prelude::*, sync::Arc};

/// A thread, or a process and its descendants.
#[derive(Clone)]
pub(crate) struct Family {
    head: Pid,
    scope: Scope,
    includes_head: bool,
}

impl Family {
    /// An NMI may call this.
    pub(crate) fn includes(&self, task: TaskRef<'_>) -> bool {
        if self.scope == Scope::Thread {
            return task.thread() == self.head.key();
        }
        if task.process() == self.head.key() {
            return self.includes_head;
        }
        let mut ancestor = task;
        for _ in 0..abi::IBS_TARGET_MAX_DEPTH {
            match ancestor.parent() {
                Some(parent) if parent.process() == self.head.key() => return true,
                Some(parent) => ancestor = parent,
                None => break,
            }
        }
        false
    }
}

struct Watcher {
    family: Family,
    channel: Arc<Channel>,
}

impl Work for Watcher {
    fn run(&self) {
        if self.family.head.has_exited(self.family.scope) {
            self.channel.target_exited();
        }
    }
}

/// A [`Family`] that has been found, and whose exit will be announced.
pub(crate) struct Target(ExitWatch<Watcher>);

impl Target {
    /// Finds the target of `config`, if it has one. Gives `ESRCH` if that does not exist.
    pub(crate) fn new(config: &ibs_config, channel: &Arc<Channel>) -> Result<Option<Self>> {
        let scope = match config.target_type {
            abi::IBS_TARGET_NONE => return Ok(None),
            abi::IBS_TARGET_THREAD => Scope::Thread,
            _ => Scope::Process,
        };
        let family = Family {
            head: channel.viewer.look_up(config.target, scope)?,
            scope,
            includes_head: config.target_type != abi::IBS_TARGET_DESCENDANTS,
        };
        let (head, channel) = (family.head.clone(), channel.clone());
        Ok(Some(Self(ExitWatch::new(
            head,
            Watcher { family, channel },
        )?)))
    }

    /// Begins to announce the exit, which may have happened already.
    pub(crate) fn watch(&mut self) {
        self.0.start();
    }

    pub(crate) fn family(&self) -> Family {
        self.0.work().family.clone()
    }
}
