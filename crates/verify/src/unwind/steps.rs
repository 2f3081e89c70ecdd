//! A value for each address, which changes in steps.

use std::ops::Range;

#[derive(Default)]
pub struct Steps<T> {
    /// Each value with the address from which it holds, in order. The first also holds before its address.
    pub steps: Vec<(u64, T)>,
    position: usize,
}

impl<T> Steps<T> {
    pub fn clear(&mut self) {
        self.steps.clear();
        self.position = 0;
    }

    /// Takes the place of a step at the same address.
    #[inline]
    pub fn push(&mut self, address: u64, value: T) {
        self.steps.pop_if(|last| last.0 == address);
        self.steps.push((address, value));
    }

    /// The step at `address`, and the addresses for which it holds. There must be one.
    #[inline]
    pub fn seek(&mut self, address: u64) -> (&T, Range<u64>) {
        let range_of = |position: usize| {
            let start = if position == 0 { 0 } else { self.steps[position].0 };
            start..self.steps.get(position + 1).map_or(u64::MAX, |next| next.0)
        };
        self.position += usize::from(self.steps.get(self.position + 1).is_some_and(|next| next.0 <= address));
        if !range_of(self.position).contains(&address) {
            self.position = self.steps.partition_point(|step| step.0 <= address).saturating_sub(1);
        }
        (&self.steps[self.position].1, range_of(self.position))
    }
}

/// The steps of the original and of the output, read side by side.
#[derive(Default)]
pub struct Pair<T> {
    pub old: Steps<T>,
    pub new: Steps<T>,
    /// The addresses of the two steps that were compared last, and at what depth.
    last: (Range<u64>, Range<u64>, i16),
}

impl<T> Pair<T> {
    pub fn clear(&mut self) {
        self.old.clear();
        self.new.clear();
        self.forget_last();
    }

    /// Must follow any change to the steps.
    pub fn forget_last(&mut self) {
        self.last = Default::default();
    }

    /// Gives `compare` the two values for each of `size` bytes from `old` and `new`, unless it has just had them at
    /// the same `depth`.
    #[inline(always)]
    pub fn compare<E>(
        &mut self,
        (old, new): (u64, u64),
        size: u64,
        depth: i16,
        compare: impl FnMut(&T, &T) -> Result<(), E>,
    ) -> Result<(), E> {
        let holds = |range: &Range<u64>, start: u64| (range.start <= start) & (start + size <= range.end);
        if holds(&self.last.0, old) & holds(&self.last.1, new) & (self.last.2 == depth) {
            return Ok(());
        }
        self.compare_steps((old, new), size, depth, compare)
    }

    fn compare_steps<E>(
        &mut self,
        (old, new): (u64, u64),
        size: u64,
        depth: i16,
        mut compare: impl FnMut(&T, &T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut offset = 0;
        while offset < size {
            let ((old_value, old_range), (new_value, new_range)) =
                (self.old.seek(old + offset), self.new.seek(new + offset));
            compare(old_value, new_value)?;
            offset = (old_range.end - old).min(new_range.end - new);
            self.last = (old_range, new_range, depth);
        }
        Ok(())
    }
}

/// Stirs `value` into a 64-bit digest.
pub fn stir(digest: u64, value: u64) -> u64 {
    let product = u128::from(digest ^ 0x243f_6a88_85a3_08d3) * u128::from(value ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}
