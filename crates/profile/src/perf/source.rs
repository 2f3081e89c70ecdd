//! Where a recording's bytes come from. It may be larger than memory, so it is read in pieces.
//!
//! A browser gives a piece only after the caller has returned. So the reader is an `async` function, which a [`Reading`]
//! runs until it needs the next one. No executor is involved.

use std::cell::Cell;
use std::io::{self, Read};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::{PerfData, container};
use crate::Error;

type Job = Pin<Box<dyn Future<Output = Result<PerfData, Error>>>>;

/// A recording that is being read.
pub struct Reading {
    job: Option<Job>,
    exchange: Rc<Exchange>,
}

pub enum Step {
    /// The reader needs `size` bytes from `offset` on, or as many as there are.
    Wants {
        offset: u64,
        size: usize,
    },
    Done(PerfData),
}

#[derive(Default)]
pub(super) struct Exchange {
    wanted: Cell<(u64, usize)>,
    given: Cell<Option<Vec<u8>>>,
}

impl Exchange {
    pub async fn fetch(&self, offset: u64, size: usize) -> Vec<u8> {
        self.wanted.set((offset, size));
        self.given.take();
        std::future::poll_fn(|_| self.given.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl Default for Reading {
    fn default() -> Self {
        let exchange = Rc::new(Exchange::default());
        Self { job: Some(Box::pin(container::read(exchange.clone()))), exchange }
    }
}

impl Reading {
    /// `piece` is what the last step wanted, and at first empty.
    pub fn resume(&mut self, piece: Vec<u8>) -> Result<Step, Error> {
        let mut job = self.job.take().ok_or_else(|| Error::Unreadable("it has been read already".into()))?;
        self.exchange.given.set(Some(piece));
        if let Poll::Ready(data) = job.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return data.map(Step::Done);
        }
        self.job = Some(job);
        let (offset, size) = self.exchange.wanted.get();
        Ok(Step::Wants { offset, size })
    }
}

impl PerfData {
    /// `fetch` is given an offset and a size, as in [`Step::Wants`].
    pub fn read(fetch: &mut dyn FnMut(u64, usize) -> io::Result<Vec<u8>>) -> Result<Self, Error> {
        let (mut reading, mut piece) = (Reading::default(), Vec::new());
        loop {
            piece = match reading.resume(piece)? {
                Step::Wants { offset, size } => fetch(offset, size).map_err(|it| Error::Unreadable(it.to_string()))?,
                Step::Done(data) => return Ok(data),
            };
        }
    }

    /// A pipe can only go forward. That does for all that `perf record` writes.
    pub fn read_pipe(mut pipe: impl Read) -> Result<Self, Error> {
        let mut position = 0;
        Self::read(&mut |offset, size| {
            let gap = offset.checked_sub(position);
            let gap = gap.ok_or_else(|| io::Error::other("its parts are out of order: save it to a file first"))?;
            let mut piece = Vec::new();
            position += io::copy(&mut pipe.by_ref().take(gap), &mut io::sink())?;
            position += pipe.by_ref().take(size as u64).read_to_end(&mut piece)? as u64;
            Ok(piece)
        })
    }

    /// Takes a whole recording, or its [summary](Self::summary).
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        if let Some(summary) = file.strip_prefix(super::summary::MAGIC) {
            return super::summary::parse(summary).ok_or(Error::DamagedRecording("it holds impossible values"));
        }
        Self::read(&mut |offset, size| {
            let rest = usize::try_from(offset).ok().and_then(|offset| file.get(offset..)).unwrap_or_default();
            Ok(rest[..size.min(rest.len())].to_vec())
        })
    }
}
