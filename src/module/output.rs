// SPDX-License-Identifier: GPL-2.0

//! How samples and news reach user space: the ring's reader, wake-ups, messages and statistics.

mod notify;
mod reader;
mod wakeup;

pub(crate) use notify::{End, Notifier};
pub(crate) use reader::{allocate, RingReader, MAX_BUFFER_SIZE};
pub(crate) use wakeup::Wakeup;
