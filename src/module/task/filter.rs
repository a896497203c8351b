// SPDX-License-Identifier: GPL-2.0

//! The tasks that a subscriber is aimed at.

use crate::os::task::{OpenerCreds, Pid, Scope, TaskRef};
use ibs_core::abi::{self, ibs_config};
use kernel::prelude::*;

/// A thread, or a process and its descendants.
#[derive(Clone)]
pub(crate) struct TaskFilter {
    root: Pid,
    scope: Scope,
    includes_root: bool,
}

impl TaskFilter {
    /// Finds the target of `config`, if it has one. Gives `ESRCH` if that does not exist.
    pub(crate) fn new(config: &ibs_config, creds: &OpenerCreds) -> Result<Option<Self>> {
        let scope = match config.target_type {
            abi::IBS_TARGET_NONE => return Ok(None),
            abi::IBS_TARGET_THREAD => Scope::Thread,
            _ => Scope::Process,
        };
        Ok(Some(Self {
            root: creds.look_up(config.target, scope)?,
            scope,
            includes_root: config.target_type != abi::IBS_TARGET_DESCENDANTS,
        }))
    }

    /// The thread or process that was named.
    pub(crate) fn root(&self) -> &Pid {
        &self.root
    }

    pub(crate) fn has_exited(&self) -> bool {
        self.root.has_exited(self.scope)
    }

    /// An NMI may call this.
    #[inline(always)]
    pub(crate) fn includes(&self, task: TaskRef<'_>) -> bool {
        if self.scope == Scope::Thread {
            return task.thread() == self.root.key();
        }
        if task.process() == self.root.key() {
            return self.includes_root;
        }
        let mut ancestor = task;
        for _ in 0..abi::IBS_TARGET_MAX_DEPTH {
            match ancestor.parent() {
                Some(parent) if parent.process() == self.root.key() => return true,
                Some(parent) => ancestor = parent,
                None => break,
            }
        }
        false
    }
}
