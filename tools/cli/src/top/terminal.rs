// SPDX-License-Identifier: MIT OR GPL-2.0

//! The terminal's alternate screen, and its keys.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use nix::sys::signal::{raise, SigSet, Signal};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::io::retry_on_intr;
use rustix::termios::{
    tcgetattr, tcgetwinsize, tcsetattr, LocalModes, OptionalActions, SpecialCodeIndex, Termios,
};

/// The alternate screen, without a cursor and without wrapping; and the way back.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &[u8] = b"\x1b[?7h\x1b[?25h\x1b[?1049l";

/// It restores the terminal when it is dropped. The recorder turns the signals that end a job into
/// the end of the samples, so they come that way too.
pub struct Terminal<'a> {
    screen: &'a File,
    /// With the settings that it had.
    keyboard: Option<(&'a File, Termios)>,
}

impl<'a> Terminal<'a> {
    pub fn new(screen: &'a File, keyboard: Option<&'a File>) -> io::Result<Self> {
        let with_settings = |keyboard| tcgetattr(keyboard).map(|settings| (keyboard, settings));
        let keyboard = keyboard.map(with_settings).transpose()?;
        let mut terminal = Self { screen, keyboard };
        terminal.enter()?;
        Ok(terminal)
    }

    fn enter(&mut self) -> io::Result<()> {
        if let Some((keyboard, settings)) = &self.keyboard {
            let mut raw = settings.clone();
            raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            raw.special_codes[SpecialCodeIndex::VMIN] = 1;
            // Ctrl-Z comes as a key, so that the terminal can be restored before the stop.
            raw.special_codes[SpecialCodeIndex::VSUSP] = libc::_POSIX_VDISABLE;
            tcsetattr(keyboard, OptionalActions::Now, &raw)?;
        }
        self.screen.write_all(ENTER)
    }

    fn leave(&mut self) -> io::Result<()> {
        if let Some((keyboard, settings)) = &self.keyboard {
            tcsetattr(keyboard, OptionalActions::Now, settings)?;
        }
        self.screen.write_all(LEAVE)
    }

    /// Stops this process until the shell continues it.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.leave()?;
        // With SIGTTOU unblocked, a job that was continued in the background stops again in `enter`.
        let stops = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTOU]);
        stops.thread_unblock()?;
        raise(Signal::SIGTSTP)?;
        self.enter()
    }

    /// Its columns and rows. A serial line does not know them.
    pub fn size(&self) -> (usize, usize) {
        let size = tcgetwinsize(self.screen).ok();
        let size = size.filter(|size| size.ws_col > 0 && size.ws_row > 0);
        size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
    }

    /// What was typed within `timeout`. An escape sequence, such as an arrow's, counts as nothing.
    pub fn keys(&mut self, timeout: Duration) -> io::Result<Vec<u8>> {
        let keyboard = self.keyboard.as_ref().map(|keyboard| keyboard.0);
        let mut polled = Vec::from_iter(keyboard.map(|fd| PollFd::new(fd, PollFlags::IN)));
        let timeout = Timespec::try_from(timeout).ok();
        let ready = retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let Some(mut keyboard) = keyboard.filter(|_| ready > 0) else {
            return Ok(Vec::new());
        };
        let mut bytes = [0; 64];
        match keyboard.read(&mut bytes)? {
            0 => Err(io::Error::other("the terminal has hung up")),
            count => Ok(Vec::from_iter(
                bytes[..count].iter().copied().take_while(|&b| b != 0x1b),
            )),
        }
    }

    /// Replaces all that the screen shows.
    pub fn draw(&mut self, lines: &[String]) -> io::Result<()> {
        // Erasing first keeps the last column of a full line.
        let text = format!("\x1b[H\x1b[K{}", lines.join("\r\n\x1b[K"));
        self.screen.write_all(text.as_bytes())
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = self.leave();
    }
}
