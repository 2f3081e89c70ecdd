//! A value for each address, which changes in steps.

pub struct Steps<T> {
    /// Each value with the address from which it holds, in order. The first also holds before its address.
    pub steps: Vec<(u64, T)>,
    position: usize,
}

impl<T> Default for Steps<T> {
    fn default() -> Self {
        Self { steps: Vec::new(), position: 0 }
    }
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

    /// The number of the step at `address`, and where the next starts. There must be one.
    #[inline]
    fn seek(&mut self, address: u64) -> (usize, u64) {
        let end_of = |position: usize| self.steps.get(position + 1).map_or(u64::MAX, |next| next.0);
        if address >= end_of(self.position) {
            self.position += 1;
        }
        if address >= end_of(self.position.min(self.steps.len() - 1)) || address < self.steps[self.position].0 {
            self.position = self.steps.partition_point(|step| step.0 <= address).saturating_sub(1);
        }
        (self.position, end_of(self.position))
    }
}

/// The steps of the original and of the output, read side by side.
pub struct Pair<T> {
    pub old: Steps<T>,
    pub new: Steps<T>,
    /// The two steps that were compared last, and how.
    last: Option<(usize, usize, i16)>,
}

impl<T> Default for Pair<T> {
    fn default() -> Self {
        Self { old: Steps::default(), new: Steps::default(), last: None }
    }
}

impl<T> Pair<T> {
    pub fn clear(&mut self) {
        self.old.clear();
        self.new.clear();
        self.last = None;
    }

    /// Gives `compare` the two values for each of `size` bytes from `old` and `new`, unless it has just had them at
    /// the same `depth`.
    #[inline]
    pub fn compare<E>(
        &mut self,
        (old, new): (u64, u64),
        size: u64,
        depth: i16,
        mut compare: impl FnMut(&T, &T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut offset = 0;
        while offset < size {
            let ((old_step, old_end), (new_step, new_end)) = (self.old.seek(old + offset), self.new.seek(new + offset));
            if self.last.replace((old_step, new_step, depth)) != Some((old_step, new_step, depth)) {
                compare(&self.old.steps[old_step].1, &self.new.steps[new_step].1)?;
            }
            offset = (old_end - old).min(new_end - new);
        }
        Ok(())
    }
}

/// Stirs `value` into a 64-bit digest.
pub fn stir(digest: u64, value: u64) -> u64 {
    let product = u128::from(digest ^ 0x243f_6a88_85a3_08d3) * u128::from(value ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}
