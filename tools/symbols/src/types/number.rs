// SPDX-License-Identifier: MIT OR GPL-2.0

//! What is known of an integer without running the program.

/// `offset + factor × x`, for some unknown integer `x`, plus any multiples of two further strides.
///
/// That is all it takes to tell a field: `i * 24 + 8` is at offset 8 of a 24-byte element, whatever
/// `i` is. `offset` is not reduced by `factor`, so it stays the value of a loop's first round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Number {
    pub offset: i64,
    factor: i64,
    /// Numbers with the same symbol, other than 0, have the same `x`. Compilers multiply by adding
    /// such numbers, as in `x + 2 * x`.
    symbol: u32,
    /// Each index in `a[i].b[j]` has a stride of its own. Those that are not in use are 0.
    others: [u64; 2],
    /// `x` is 0 or 1, and there is no other stride.
    pub is_flag: bool,
}

pub(super) fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

impl Number {
    pub const UNKNOWN: Self = Self::multiple_of(1);

    /// The outcome of a comparison.
    pub const FLAG: Self = Self {
        is_flag: true,
        ..Self::UNKNOWN
    };

    pub const fn constant(offset: i64) -> Self {
        Self {
            offset,
            factor: 0,
            symbol: 0,
            others: [0; 2],
            is_flag: false,
        }
    }

    pub const fn multiple_of(factor: u64) -> Self {
        Self {
            factor: factor as i64,
            ..Self::constant(0)
        }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.stride() == 0).then_some(self.offset)
    }

    /// The least distance between two of its values; 0 for a constant.
    pub fn stride(self) -> u64 {
        self.strides().fold(0, gcd)
    }

    pub fn strides(self) -> impl Iterator<Item = u64> + Clone {
        let all = [self.factor.unsigned_abs(), self.others[0], self.others[1]];
        all.into_iter().filter(|&stride| stride != 0)
    }

    /// Adds an unknown multiple of `stride`.
    fn or_step(mut self, stride: u64) -> Self {
        self.is_flag &= stride == 0;
        let own = self.factor.unsigned_abs();
        let slot = self
            .others
            .iter()
            .position(|&other| other == stride || other == 0);
        match slot {
            _ if stride == 0 => {}
            // A wholly unknown term hides any other, as in the remainder `x - 100 * y`.
            _ if own == 1 || stride == 1 => {
                (self.factor, self.symbol, self.others) = (1, 0, [0; 2])
            }
            Some(slot) if own != 0 && own != stride => self.others[slot] = stride,
            _ => (self.factor, self.symbol) = (gcd(own, stride) as i64, 0),
        }
        self
    }

    /// Gives `x` a symbol, unless it has one.
    pub fn named(self, symbol: u32) -> Self {
        match self.symbol == 0 && self.factor != 0 {
            true => Self { symbol, ..self },
            false => self,
        }
    }

    pub fn unnamed(self) -> Self {
        Self {
            factor: self.factor.wrapping_abs(),
            symbol: 0,
            ..self
        }
    }

    pub fn plus(self, other: Self) -> Self {
        let (factor, symbol, apart) = match (self.factor, other.factor) {
            (0, b) => (b, other.symbol, 0),
            (a, b) if self.symbol == other.symbol && self.symbol != 0 => {
                (a.wrapping_add(b), self.symbol, 0)
            }
            (a, b) => (a, self.symbol, b.unsigned_abs()),
        };
        let sum = Self {
            offset: self.offset.wrapping_add(other.offset),
            factor,
            symbol,
            others: self.others,
            is_flag: self.is_flag && other.factor == 0 || other.is_flag && self.factor == 0,
        };
        other
            .others
            .into_iter()
            .chain([apart])
            .fold(sum, Self::or_step)
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.times(-1))
    }

    pub fn times(self, by: i64) -> Self {
        let [a, b] = self
            .others
            .map(|stride| stride.checked_mul(by.unsigned_abs()));
        let product = || {
            Some(Self {
                offset: self.offset.checked_mul(by)?,
                factor: self.factor.checked_mul(by)?,
                symbol: self.symbol,
                others: [a?, b?],
                is_flag: self.is_flag && by > 0,
            })
        };
        product().unwrap_or(Self::UNKNOWN)
    }

    /// The greatest number that divides each of its values.
    pub fn divisor(self) -> u64 {
        gcd(self.stride(), self.offset.unsigned_abs())
    }

    pub fn and(self, other: Self) -> Self {
        if let Some((a, b)) = self.as_constant().zip(other.as_constant()) {
            return Self::constant(a & b);
        }
        let zeros = |number: Self| number.divisor().trailing_zeros().min(32);
        Self::multiple_of(1 << zeros(self).max(zeros(other)))
    }

    /// A number that can be either.
    pub fn join(self, other: Self) -> Self {
        let distance = self.offset.abs_diff(other.offset);
        other
            .strides()
            .chain([distance])
            .fold(self.unnamed(), Self::or_step)
    }
}

#[cfg(test)]
mod tests {
    use super::Number;

    #[test]
    fn sums_of_one_unknown_multiply_it() {
        let (x, y) = (Number::UNKNOWN.named(1), Number::UNKNOWN.named(2));
        assert_eq!(x.times(8).minus(x).times(8).stride(), 56);
        assert!(x.times(24).plus(y.times(16)).strides().eq([24, 16]));
        assert!(x.minus(y.times(100)).times(4).strides().eq([4]));
    }

    #[test]
    fn a_flag_has_two_values_until_another_unknown_is_added() {
        let child = Number::constant(16).plus(Number::FLAG.times(8));
        assert!(child.is_flag && (child.offset, child.stride()) == (16, 8));
        let others = [
            child.plus(child),
            child.times(-1),
            child.join(Number::constant(0)),
        ];
        assert!(others.iter().all(|other| !other.is_flag));
    }

    #[test]
    fn a_join_keeps_the_first_value() {
        let joined = Number::constant(40).join(Number::constant(16));
        assert_eq!((joined.offset, joined.stride()), (40, 24));
    }
}
