//! Frames between two ranks, processes or threads, and the three ways of putting payloads in them.

use std::io::{BufReader, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use runner::Failure;
use runner::internal::mpi::{Message, Spec};

use crate::order::or_quit;
use crate::wire::{self, Span, Tag};

/// `None` ends the conversation.
pub type Frame = Option<Vec<u8>>;

pub trait Channel {
    fn send(&mut self, frame: Frame);
    fn try_receive(&mut self) -> Option<Frame>;

    fn receive(&mut self, backoff: Duration) -> Frame {
        let mut idle = Idle::new(backoff);
        loop {
            match self.try_receive() {
                Some(frame) => return frame,
                None => idle.wait(),
            }
        }
    }
}

/// Waits that double in length, up to a limit.
pub struct Idle {
    next: Duration,
    limit: Duration,
}

impl Idle {
    pub fn new(limit: Duration) -> Self {
        Self { next: Duration::ZERO, limit }
    }

    pub fn wait(&mut self) {
        if self.next.is_zero() {
            std::thread::yield_now()
        } else {
            std::thread::sleep(self.next)
        }
        self.next = (self.next * 2).max(self.limit / 1_024).min(self.limit);
    }
}

/// To and from a rank.
pub struct MpiChannel(pub usize);

impl Channel for MpiChannel {
    fn send(&mut self, frame: Frame) {
        Span::of(frame.as_deref().unwrap_or_default())
            .send(self.0, if frame.is_some() { Tag::Data } else { Tag::Signal });
    }

    fn try_receive(&mut self) -> Option<Frame> {
        wire::try_receive(self.0, Tag::Data).map(Some).or_else(|| wire::try_receive(self.0, Tag::Signal).map(|_| None))
    }
}

pub struct ThreadChannel(pub Sender<Frame>, pub Receiver<Frame>);

impl Channel for ThreadChannel {
    fn send(&mut self, frame: Frame) {
        or_quit(self.0.send(frame).map_err(Failure::failed));
    }

    fn try_receive(&mut self) -> Option<Frame> {
        self.1.try_recv().ok()
    }
}

/// Each frame follows its length.
pub struct SocketChannel(pub BufReader<UnixStream>);

impl Channel for SocketChannel {
    fn send(&mut self, frame: Frame) {
        let length = frame.as_ref().map_or(u64::MAX, |frame| frame.len() as u64).to_ne_bytes();
        let mut parts = &mut [IoSlice::new(&length), IoSlice::new(frame.as_deref().unwrap_or_default())][..];
        while !parts.is_empty() {
            let written = or_quit(self.0.get_mut().write_vectored(parts).map_err(Failure::failed));
            IoSlice::advance_slices(&mut parts, written);
        }
    }

    fn try_receive(&mut self) -> Option<Frame> {
        use rustix::event::{PollFd, PollFlags, Timespec, poll};
        if self.0.buffer().is_empty()
            && poll(&mut [PollFd::new(self.0.get_ref(), PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
        {
            return None;
        }
        let mut read = |target: &mut [u8]| {
            or_quit(
                self.0
                    .read_exact(target)
                    .map_err(|error| Failure::failed(format!("a process of the pool is gone: {error}"))),
            )
        };
        let mut length = [0; 8];
        read(&mut length);
        let mut frame = (length != [0xff; 8]).then(|| vec![0; u64::from_ne_bytes(length) as usize]);
        frame.iter_mut().for_each(|frame| read(frame));
        Some(frame)
    }
}

fn goes_apart(length: usize, spec: &Spec) -> bool {
    spec.message == Message::Outband && length >= spec.threshold
}

/// Raw payloads are a frame each. A serialised message is one frame with each payload's length and
/// bytes, followed by a frame for each payload that goes apart.
pub fn send(channel: &mut dyn Channel, mut payloads: Vec<Vec<u8>>, spec: &Spec) {
    if spec.message != Message::Raw {
        let mut message = Vec::new();
        for payload in &payloads {
            message.extend((payload.len() as u64).to_le_bytes());
            message.extend_from_slice(if goes_apart(payload.len(), spec) { &[] } else { payload });
        }
        channel.send(Some(message));
        payloads.retain(|payload| goes_apart(payload.len(), spec));
    }
    payloads.into_iter().for_each(|payload| channel.send(Some(payload)));
}

/// The payloads of the message whose first frame has come.
pub fn receive(channel: &mut dyn Channel, first: Vec<u8>, spec: &Spec) -> Vec<Vec<u8>> {
    let mut next = || channel.receive(Duration::ZERO).unwrap_or_default();
    if spec.message == Message::Raw {
        return [first].into_iter().chain((1..spec.chunk).map(|_| next())).collect();
    }
    let (mut payloads, mut rest) = (Vec::new(), &first[..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = u64::from_le_bytes(*length) as usize;
        let (inline, after) = after.split_at(if goes_apart(length, spec) { 0 } else { length.min(after.len()) });
        payloads.push(if goes_apart(length, spec) { next() } else { inline.to_vec() });
        rest = after;
    }
    payloads
}
