// SPDX-License-Identifier: MIT OR GPL-2.0

//! Commands that start and stop sampling, in the protocol of `perf record --control`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::ioctl_fionread;

use crate::error::Error;
use crate::options::Control;
use crate::os::process::duplicate;

/// perf sends the zero too, and programs written for it read five bytes.
const ACK: &[u8] = b"ack\n\0";
const BUFFER: usize = 4096;
const LINGER: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Enable,
    Disable,
    Stop,
    Ping,
    Unknown(String),
}

/// Where commands arrive, and where each is acknowledged once it has taken effect.
pub struct Channel {
    commands: File,
    acks: Option<File>,
    /// The start of a command that did not fit into the last read.
    partial: Vec<u8>,
    /// Closing it tells the sender that no answer will come. A named pipe would leave it waiting.
    pub is_private: bool,
}

impl Channel {
    /// Call this before opening anything else, so that a wrong number cannot name the recorder's
    /// own descriptor.
    pub fn open(control: &Control) -> Result<Self, Error> {
        let failed = |name: String| move |source| Error::Control { name, source };
        let (commands, acks) = match control {
            Control::Descriptors(commands, acks) => {
                let is_open = |&fd: &i32| duplicate(fd).map_err(failed(format!("descriptor {fd}")));
                // The copy of the first must not pass for the second.
                acks.as_ref().map(is_open).transpose()?;
                (is_open(commands)?, acks.as_ref().map(is_open).transpose()?)
            }
            Control::Fifos(commands, acks) => {
                let open =
                    |path: &Path| open_fifo(path).map_err(failed(path.display().to_string()));
                (open(commands)?, acks.as_deref().map(open).transpose()?)
            }
        };
        Ok(Self::new(commands, acks))
    }

    /// A channel, and its other end for the command.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (own, commands) = UnixStream::pair()?;
        let mut channel = Self::new(own.try_clone()?.into(), Some(own.into()));
        channel.is_private = true;
        Ok((channel, commands.into()))
    }

    fn new(commands: OwnedFd, acks: Option<OwnedFd>) -> Self {
        Self {
            commands: commands.into(),
            acks: acks.map(File::from),
            partial: Vec::new(),
            is_private: false,
        }
    }

    /// The commands that have arrived, or `None` once no more can. It must be readable.
    pub fn read(&mut self) -> Option<Vec<Request>> {
        let mut buffer = [0; BUFFER];
        let length = match self.commands.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Some(Vec::new()),
            result => result.ok().filter(|&length| length > 0)?,
        };
        let text = [&std::mem::take(&mut self.partial), &buffer[..length]].concat();
        let mut lines: Vec<_> = text.split(|byte| b"\n\0".contains(byte)).collect();
        // As with perf, the last command needs no newline.
        if length == BUFFER && lines.len() > 1 {
            self.partial = lines.pop().unwrap_or_default().into();
        }
        Some(lines.into_iter().filter_map(Request::parse).collect())
    }

    /// Never blocks: a sender that does not read its answers must not hold up the recording.
    pub fn acknowledge(&mut self) {
        let Some(acks) = &mut self.acks else { return };
        let now = Timespec::default();
        if poll(&mut [PollFd::new(acks, PollFlags::OUT)], Some(&now)) == Ok(1) {
            // This fails if the sender has gone, and then nobody waits for it.
            let _ = acks.write(ACK);
        }
    }

    /// Answers commands that come too late to have an effect. Says whether more can come.
    pub fn dismiss(&mut self) -> bool {
        let requests = self.read();
        requests.iter().flatten().for_each(|_| self.acknowledge());
        requests.is_some()
    }

    /// Gives the sender a moment to take its last answer. Once a named pipe is closed that is
    /// lost, and opening the pipe blocks.
    pub fn close(self) {
        let is_pipe = |file: &File| file.metadata().is_ok_and(|file| file.file_type().is_fifo());
        let Some(acks) = self.acks.filter(is_pipe) else {
            return;
        };
        let start = Instant::now();
        // A shell's `read` leaves the zero.
        while ioctl_fionread(&acks).is_ok_and(|unread| unread > 1) && start.elapsed() < LINGER {
            std::thread::sleep(LINGER / 100);
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }
}

impl Request {
    fn parse(line: &[u8]) -> Option<Self> {
        Some(match &*line.trim_ascii().to_ascii_lowercase() {
            b"" => return None,
            b"enable" => Self::Enable,
            b"disable" => Self::Disable,
            b"stop" => Self::Stop,
            b"ping" => Self::Ping,
            _ => Self::Unknown(String::from_utf8_lossy(line).chars().take(40).collect()),
        })
    }
}

/// Opens both ends, so that the pipe needs no partner yet and survives each that closes it.
fn open_fifo(path: &Path) -> io::Result<OwnedFd> {
    if !path.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("it is not a named pipe"));
    }
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(fs::open(path, flags, Mode::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_may_end_in_any_way_and_straddle_two_reads() {
        use Request::*;
        let (mut channel, other_end) = Channel::pair().unwrap();
        let mut sender = File::from(other_end);
        sender
            .write_all(b"enable\r\nDisable\0snap\n\nstop")
            .unwrap();
        let requests = channel.read().unwrap();
        assert_eq!(requests, [Enable, Disable, Unknown("snap".into()), Stop]);

        sender.write_all(&b"ping\n".repeat(1000)).unwrap();
        let requests = [channel.read(), channel.read()].map(Option::unwrap);
        assert_eq!(
            requests.iter().flatten().filter(|r| **r == Ping).count(),
            1000
        );
        drop(sender);
        assert_eq!(channel.read(), None);
    }

    #[test]
    fn answers_that_nobody_reads_do_not_block() {
        let (mut channel, other_end) = Channel::pair().unwrap();
        (0..100_000).for_each(|_| channel.acknowledge());
        let mut first = [0; 5];
        File::from(other_end).read_exact(&mut first).unwrap();
        assert_eq!(first, ACK);
    }
}
