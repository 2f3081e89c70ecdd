//! A count that says whether it is exact.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

/// How often something happened. Where some of it went uncounted, the part that was counted is kept as a lower bound.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Count(u64);

const INEXACT: u64 = 1 << 63;

impl Count {
    pub const ZERO: Self = Self(0);
    pub const UNKNOWN: Self = Self(INEXACT);

    /// All that a flag tells.
    pub const RAN: Self = Self(INEXACT | 1);

    pub fn new(count: u64) -> Self {
        Self(if count < INEXACT { count } else { u64::MAX })
    }

    pub fn exact(self) -> Option<u64> {
        (self.0 < INEXACT).then_some(self.0)
    }

    pub fn at_least(self) -> u64 {
        self.0 & !INEXACT
    }

    /// The same number, as a mere lower bound unless `exact`.
    pub fn exact_if(self, exact: bool) -> Self {
        if exact { self } else { Self(self.0 | INEXACT) }
    }

    /// No more than whether it happened.
    pub fn as_flag(self) -> Self {
        if self.at_least() > 0 { Self::RAN } else { self }
    }

    pub fn times(self, factor: u64) -> Self {
        Self::new(self.at_least().saturating_mul(factor)).exact_if(self.exact().is_some())
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.at_least().max(other.at_least()) | (self.0 | other.0) & INEXACT)
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.at_least() + other.at_least()).exact_if(self.exact().is_some() && other.exact().is_some())
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Debug for Count {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.at_least(), if self.exact().is_some() { "" } else { "+" })
    }
}

#[cfg(test)]
mod tests {
    use super::Count;

    #[test]
    fn an_unknown_part_leaves_a_lower_bound() {
        let sum = Count::new(3) + Count::UNKNOWN + Count::new(4);
        assert_eq!((sum.exact(), sum.at_least()), (None, 7));
        assert_eq!(sum.times(2).at_least(), 14);
        assert_eq!(sum.max(Count::new(9)), Count::new(9).exact_if(false));
    }

    #[test]
    fn overflow_is_not_exact() {
        let huge = Count::new(1 << 62);
        assert_eq!(huge.exact(), Some(1 << 62));
        assert_eq!((huge + huge).exact(), None);
        assert_eq!(huge.times(8).exact(), None);
    }
}
