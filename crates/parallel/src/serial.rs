//! The part of rayon's interface that the core uses, where it differs from [`Iterator`]'s.

use std::slice::{Chunks, ChunksMut, Iter, IterMut};

pub fn join<A, B>(first: impl FnOnce() -> A, second: impl FnOnce() -> B) -> (A, B) {
    (first(), second())
}

pub trait ParallelIterator: Iterator + Sized {
    fn with_min_len(self, _: usize) -> Self {
        self
    }

    fn map_init<State, R>(
        self,
        init: impl FnOnce() -> State,
        map: impl Fn(&mut State, Self::Item) -> R,
    ) -> impl Iterator<Item = R> {
        let mut state = init();
        self.map(move |item| map(&mut state, item))
    }

    fn flat_map_iter<R: IntoIterator>(self, map: impl Fn(Self::Item) -> R) -> impl Iterator<Item = R::Item> {
        self.flat_map(map)
    }

    fn find_map_first<R>(mut self, map: impl Fn(Self::Item) -> Option<R>) -> Option<R> {
        self.find_map(map)
    }
}

impl<I: Iterator> ParallelIterator for I {}

pub trait IntoParallelIterator: IntoIterator + Sized {
    fn into_par_iter(self) -> Self::IntoIter {
        self.into_iter()
    }
}

impl<I: IntoIterator> IntoParallelIterator for I {}

pub trait ParallelSlice<T> {
    fn par_iter(&self) -> Iter<'_, T>;
    fn par_iter_mut(&mut self) -> IterMut<'_, T>;
    fn par_chunks(&self, size: usize) -> Chunks<'_, T>;
    fn par_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T>;
}

impl<T> ParallelSlice<T> for [T] {
    fn par_iter(&self) -> Iter<'_, T> {
        self.iter()
    }

    fn par_iter_mut(&mut self) -> IterMut<'_, T> {
        self.iter_mut()
    }

    fn par_chunks(&self, size: usize) -> Chunks<'_, T> {
        self.chunks(size)
    }

    fn par_chunks_mut(&mut self, size: usize) -> ChunksMut<'_, T> {
        self.chunks_mut(size)
    }
}
