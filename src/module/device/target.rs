// SPDX-License-Identifier: GPL-2.0

//! Tells a device's readers when its target has exited.

use crate::os::task::ExitWatch;
use crate::os::workqueue::WorkItem;
use crate::output::Notifier;
use crate::task::TaskFilter;
use kernel::{prelude::*, sync::Arc};

pub(super) struct TargetExit {
    filter: TaskFilter,
    notifier: Arc<Notifier>,
}

impl TargetExit {
    /// A watch that is not yet started.
    pub(super) fn watch(filter: &TaskFilter, notifier: &Arc<Notifier>) -> Result<ExitWatch<Self>> {
        let (filter, notifier) = (filter.clone(), notifier.clone());
        ExitWatch::new(filter.root().clone(), Self { filter, notifier })
    }
}

impl WorkItem for TargetExit {
    fn run(&self) {
        if self.filter.has_exited() {
            self.notifier.target_exited();
        }
    }
}
