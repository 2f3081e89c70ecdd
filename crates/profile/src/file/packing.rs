//! Numbers as unsigned LEB128, and lists of counters in which a run of zeros is a 0 followed by how many more there are.

#[derive(Default)]
pub struct Packer(pub Vec<u8>);

impl Packer {
    pub fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    pub fn numbers(&mut self, values: impl IntoIterator<Item = u64>) {
        values.into_iter().for_each(|value| self.number(value));
    }

    pub fn list<T>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>, pack: fn(&mut Self, T)) {
        let items = items.into_iter();
        self.number(items.len() as u64);
        items.for_each(|item| pack(self, item));
    }

    pub fn counters(&mut self, counters: &[u64]) {
        for run in counters.chunk_by(|one, next| one | next == 0) {
            self.number(run[0]);
            if run[0] == 0 {
                self.number(run.len() as u64 - 1);
            }
        }
    }
}

/// Each method gives `None` if the bytes run out or make no sense.
pub struct Unpacker<'a>(pub &'a [u8]);

impl<'a> Unpacker<'a> {
    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return value.try_into().ok();
            }
        }
        None
    }

    pub fn bytes(&mut self, size: usize) -> Option<&'a [u8]> {
        self.0.split_off(..size)
    }

    /// `unpack` must take at least a byte.
    pub fn list<T>(&mut self, mut unpack: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number::<usize>()?).map(|_| unpack(self)).collect()
    }

    pub fn counters(&mut self, count: usize) -> Option<Vec<u64>> {
        let mut counters = Vec::with_capacity(count);
        while counters.len() < count {
            let value = self.number()?;
            let more = if value == 0 { self.number().filter(|&more| more < count - counters.len())? } else { 0 };
            counters.resize(counters.len() + 1 + more, value);
        }
        Some(counters)
    }
}
