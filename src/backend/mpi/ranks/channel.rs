//! Channels that carry frames of bytes between two ranks, processes or threads, and the three message formats that put
//! payloads into frames.

use std::io::{BufReader, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use runner::Failure;
use runner::internal::mpi::{BenchmarkSpec, MessageFormat};

use crate::rank::or_abort;
use crate::transport::{self, Region, Tag};

/// A sequence of bytes that is delivered whole. `None` closes the channel.
pub type Frame = Option<Vec<u8>>;

/// One end of a two-way connection. Its methods abort the program if the other end is gone.
pub trait Channel {
    fn send(&mut self, frame: Frame);
    /// Returns the next frame if one has arrived.
    fn try_receive(&mut self) -> Option<Frame>;

    /// Polls until a frame arrives, sleeping for at most `backoff` between polls.
    fn receive(&mut self, backoff: Duration) -> Frame {
        let mut waiter = Backoff::new(backoff);
        loop {
            match self.try_receive() {
                Some(frame) => return frame,
                None => waiter.wait(),
            }
        }
    }
}

/// Exponential backoff between polls. The first wait only yields, and so does every wait if the limit is zero.
pub struct Backoff {
    next: Duration,
    limit: Duration,
}

impl Backoff {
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

/// A channel to the rank with this index.
pub struct MpiChannel(pub usize);

impl Channel for MpiChannel {
    fn send(&mut self, frame: Frame) {
        let tag = if frame.is_some() { Tag::Data } else { Tag::Signal };
        Region::of(frame.as_deref().unwrap_or_default()).send(self.0, tag);
    }

    fn try_receive(&mut self) -> Option<Frame> {
        transport::try_receive(self.0, Tag::Data)
            .map(Some)
            .or_else(|| transport::try_receive(self.0, Tag::Signal).map(|_| None))
    }
}

/// A channel to another thread, which passes frames without copying them.
pub struct ThreadChannel(pub Sender<Frame>, pub Receiver<Frame>);

impl Channel for ThreadChannel {
    fn send(&mut self, frame: Frame) {
        or_abort(self.0.send(frame).map_err(Failure::failed));
    }

    fn try_receive(&mut self) -> Option<Frame> {
        self.1.try_recv().ok()
    }
}

/// A channel to another process. Each frame is preceded by its length, and a length of `u64::MAX` closes the channel.
pub struct SocketChannel(pub BufReader<UnixStream>);

impl Channel for SocketChannel {
    fn send(&mut self, frame: Frame) {
        let length = frame.as_ref().map_or(u64::MAX, |frame| frame.len() as u64).to_ne_bytes();
        let mut parts = &mut [IoSlice::new(&length), IoSlice::new(frame.as_deref().unwrap_or_default())][..];
        while !parts.is_empty() {
            let written = or_abort(self.0.get_mut().write_vectored(parts).map_err(Failure::failed));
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
        let gone = |error| Failure::failed(format!("a process of the pool is gone: {error}"));
        let mut read = |target: &mut [u8]| or_abort(self.0.read_exact(target).map_err(gone));
        let mut length = [0; 8];
        read(&mut length);
        let mut frame = (length != [0xff; 8]).then(|| vec![0; u64::from_ne_bytes(length) as usize]);
        frame.iter_mut().for_each(|frame| read(frame));
        Some(frame)
    }
}

fn is_out_of_band(length: usize, spec: &BenchmarkSpec) -> bool {
    spec.message == MessageFormat::Outband && length >= spec.threshold
}

/// Sends payloads as one message. In the raw format, each payload is a frame. Otherwise the first frame holds each
/// payload's length and bytes, except that the bytes of an out-of-band payload follow in a frame of their own.
pub fn send(channel: &mut dyn Channel, mut payloads: Vec<Vec<u8>>, spec: &BenchmarkSpec) {
    if spec.message != MessageFormat::Raw {
        let mut message = Vec::new();
        for payload in &payloads {
            message.extend((payload.len() as u64).to_le_bytes());
            message.extend_from_slice(if is_out_of_band(payload.len(), spec) { &[] } else { payload });
        }
        channel.send(Some(message));
        payloads.retain(|payload| is_out_of_band(payload.len(), spec));
    }
    payloads.into_iter().for_each(|payload| channel.send(Some(payload)));
}

/// Receives the rest of the message that starts with the frame `first`, and returns its payloads.
pub fn receive(channel: &mut dyn Channel, first: Vec<u8>, spec: &BenchmarkSpec) -> Vec<Vec<u8>> {
    let mut next = || channel.receive(Duration::ZERO).unwrap_or_default();
    if spec.message == MessageFormat::Raw {
        return [first].into_iter().chain((1..spec.chunk).map(|_| next())).collect();
    }
    let (mut payloads, mut rest) = (Vec::new(), &first[..]);
    while let Some((length, after)) = rest.split_first_chunk() {
        let length = u64::from_le_bytes(*length) as usize;
        let (inline, after) = after.split_at(if is_out_of_band(length, spec) { 0 } else { length.min(after.len()) });
        payloads.push(if is_out_of_band(length, spec) { next() } else { inline.to_vec() });
        rest = after;
    }
    payloads
}
