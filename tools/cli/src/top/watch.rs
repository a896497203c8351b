// SPDX-License-Identifier: MIT OR GPL-2.0

//! Follows the recording, and refreshes the view.

use std::io::{self, Write};
use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use anyhow::Result;
use ibs_analysis::live::{View, Viewer};
use ibs_analysis::{SearchPaths, Selection};
use ibs_trace::{Event, Item, Reader};
use nix::sys::signal::{SigSet, Signal::SIGINT};
use rustix::process::{getpid, kill_process, Signal};

use super::analyst::{Analyst, Shared};
use super::held::Held;
use super::screen::{Screen, Shown, Sort};
use super::terminal::Terminal;
use crate::report::fit;

/// How soon a new size of the terminal, or the end of the recording, is noticed.
const TICK: Duration = Duration::from_millis(100);

/// The first view comes this early, so that the screen is not empty for long.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);

/// The most rows that a table can have on the screen.
const SCREEN_ROWS: usize = 200;

const CTRL_Z: u8 = 0x1a;

pub struct Settings {
    pub interval: Duration,
    pub window: Duration,
    pub sort: Sort,
    /// Those of each table that is printed.
    pub rows: usize,
    pub is_full_screen: bool,
    pub search: SearchPaths,
    pub selection: Selection,
}

/// Ends the recording and its command when it is dropped, unless they have ended by themselves.
struct Recording(Receiver<()>);

impl Recording {
    fn has_ended(&self) -> bool {
        self.0.try_recv() == Err(TryRecvError::Disconnected)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if !self.has_ended() {
            // A process may always signal itself.
            let _ = kill_process(getpid(), Signal::TERM);
        }
    }
}

pub fn run(mut reader: Reader, settings: &Settings, held: Option<&Held>) -> Result<()> {
    let header = reader.header().clone();
    let (shared, screen) = (
        Shared::new(settings.window),
        Screen::new(&header, settings.sort),
    );
    let (search, selection) = (settings.search.clone(), settings.selection.clone());
    let analyst = Analyst::start(shared.clone(), move || {
        Viewer::new(&header, &search, &selection)
    })?;
    let (is_reading, ended) = mpsc::channel();
    std::thread::scope(|scope| {
        let display = std::thread::Builder::new().spawn_scoped(scope, || {
            let mut display = Display {
                shared: &shared,
                recording: Recording(ended),
                settings,
                analyst,
                screen,
            };
            match held {
                Some(held) => display.full_screen(held),
                None => display.one_after_another(),
            }
        })?;
        let mut read = || {
            while let Some(item) = reader.next_item()? {
                // After --duration, the pipe stays open for as long as the command runs.
                if matches!(item, Item::Event(Event::End(_))) {
                    break;
                }
                shared.add(item);
            }
            anyhow::Ok(())
        };
        let read = read();
        drop(is_reading);
        read.and(display.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

struct Display<'a> {
    shared: &'a Shared,
    recording: Recording,
    settings: &'a Settings,
    analyst: Analyst,
    screen: Screen,
}

impl Display<'_> {
    /// Waits for a view of the window as it is now.
    fn refresh(&mut self) -> Result<()> {
        self.analyst.ask(self.settings.rows);
        while self.analyst.pending > 0 {
            if self.recording.has_ended() {
                // The recorder no longer listens, and Ctrl-C should end a long wait.
                SigSet::from(SIGINT).thread_unblock()?;
            }
            if let Some((view, covered)) = self.analyst.take(TICK)? {
                self.screen.show(view, covered);
            }
        }
        Ok(())
    }

    fn print(&self, mut out: impl Write, width: Option<usize>) -> io::Result<()> {
        let lines = self.screen.printed(width, self.settings.rows);
        out.write_all(format!("{}\n\n", lines.join("\n")).as_bytes())
    }

    fn one_after_another(&mut self) -> Result<()> {
        loop {
            let waited = self.recording.0.recv_timeout(self.settings.interval);
            self.refresh()?;
            self.print(io::stdout(), fit::terminal_width())?;
            if waited == Err(RecvTimeoutError::Disconnected) {
                return Ok(());
            }
        }
    }

    fn full_screen(&mut self, held: &Held) -> Result<()> {
        let mut terminal = Terminal::new(&held.screen, held.keyboard.as_ref())?;
        let is_quit = self.interact(&mut terminal, held)?;
        let (width, _) = terminal.size();
        drop(terminal);
        held.release()?;
        // A short command would otherwise leave nothing to read.
        if !is_quit {
            self.refresh()?;
            self.print(&held.screen, Some(width))?;
        }
        Ok(())
    }

    /// Runs until the recording ends, or else until the user quits, and then gives true.
    fn interact(&mut self, terminal: &mut Terminal, held: &Held) -> Result<bool> {
        let (mut refreshed, mut interval) =
            (Instant::now(), self.settings.interval.min(FIRST_INTERVAL));
        let mut drawn_size = None;
        while !self.recording.has_ended() {
            if self.analyst.pending == 0 && refreshed.elapsed() >= interval {
                self.analyst.ask(SCREEN_ROWS);
            }
            if let Some((view, covered)) = self.analyst.take(Duration::ZERO)? {
                self.screen.show(view, covered);
                (refreshed, interval, drawn_size) = (Instant::now(), self.settings.interval, None);
            }
            let size = terminal.size();
            if drawn_size.replace(size) != Some(size) {
                terminal.draw(&self.screen.filling(size))?;
            }
            held.trim()?;
            for key in terminal.keys(TICK)? {
                match key {
                    b'q' | b'Q' => return Ok(true),
                    b'a' => self.screen.shown = Shown::All,
                    b'f' => self.screen.shown = Shown::Functions,
                    b'd' => self.screen.shown = Shown::Data,
                    b'c' => self.screen.shown = Shown::Contention,
                    b's' => self.screen.sort = self.screen.sort.other(),
                    b'z' => {
                        self.shared.clear();
                        self.screen.show(View::default(), Duration::ZERO);
                    }
                    CTRL_Z => terminal.suspend()?,
                    _ => {}
                }
                drawn_size = None;
            }
        }
        Ok(false)
    }
}
