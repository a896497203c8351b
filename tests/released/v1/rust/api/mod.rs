// SPDX-License-Identifier: MIT OR GPL-2.0

//! Every public item of `ibs-client` and `ibs-trace`, with its type. Compiling this is the test.

#![allow(dead_code, clippy::type_complexity)]

macro_rules! traits {
    ($type:ty: $($bound:path),* $(,)?) => {
        const _: fn() = || {
            fn implements<T: $($bound +)*>() {}
            implements::<$type>();
        };
    };
}

/// A struct has at least these fields.
macro_rules! fields {
    ($type:ty: $($field:ident: $field_type:ty),* $(,)?) => {
        $(const _: fn($type) -> $field_type = |value| value.$field;)*
    };
}

/// A struct has exactly these fields, so that a program can write it as a literal.
macro_rules! all_fields {
    ($type:ident: $($field:ident: $field_type:ty),* $(,)?) => {
        const _: fn($($field_type),*) -> $type = |$($field),*| $type { $($field),* };
    };
}

/// An enum has at least these variants.
macro_rules! variants {
    ($type:ty: $($name:ident $(($($item:ty),*))? $({ $($field:ident: $field_type:ty),* })?),* $(,)?) => {
        const _: () = {
            type Enum = $type;
            $(variants!(@one $name $(($($item),*))? $({ $($field: $field_type),* })?);)*
        };
    };
    (@one $name:ident) => { let _: Enum = Enum::$name; };
    (@one $name:ident ($($item:ty),*)) => { let _: fn($($item),*) -> Enum = Enum::$name; };
    (@one $name:ident { $($field:ident: $type:ty),* }) => {
        let _: fn($($type),*) -> Enum = |$($field),*| Enum::$name { $($field),* };
    };
}

/// An enum has exactly these variants, so that a program can match it without `_`.
macro_rules! all_variants {
    ($type:ident: $($name:ident),* $(,)?) => {
        const _: fn($type) = |value| match value {
            $($type::$name)|* => {}
        };
    };
}

macro_rules! methods {
    ($type:ty: $(fn $name:ident($($input:ty),*) $(-> $output:ty)?;)*) => {
        $(const _: fn($($input),*) $(-> $output)? = <$type>::$name;)*
    };
}

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr,)*) => {
        $(const _: $type = $name;)*
        $(const _: () = assert!($name == $value);)*
    };
}

/// A set of flags, whose bits are in this order from bit 0, with all that `bitflags` gives it.
macro_rules! flags {
    ($type:ident($bits:ty): $($name:ident),* $(,)?) => {
        const _: () = {
            use std::{fmt, ops::*};
            type Set = $type;

            let flags = [$(Set::$name),*];
            let mut bit = 0;
            while bit < flags.len() {
                assert!(flags[bit].bits() == 1 << bit);
                bit += 1;
            }
            traits! { Set:
                BitAnd<Output = Set>, BitOr<Output = Set>, BitXor<Output = Set>, Sub<Output = Set>,
                Not<Output = Set>, BitAndAssign, BitOrAssign, BitXorAssign, SubAssign, Extend<Set>,
                FromIterator<Set>, IntoIterator<Item = Set>, fmt::Binary, fmt::Octal,
                fmt::LowerHex, fmt::UpperHex,
            }
            methods! { Set:
                fn empty() -> Set;
                fn all() -> Set;
                fn bits(&Set) -> $bits;
                fn from_bits($bits) -> Option<Set>;
                fn from_bits_truncate($bits) -> Set;
                fn from_bits_retain($bits) -> Set;
                fn from_name(&str) -> Option<Set>;
                fn is_empty(&Set) -> bool;
                fn is_all(&Set) -> bool;
                fn intersects(&Set, Set) -> bool;
                fn contains(&Set, Set) -> bool;
                fn insert(&mut Set, Set);
                fn remove(&mut Set, Set);
                fn toggle(&mut Set, Set);
                fn set(&mut Set, Set, bool);
                fn intersection(Set, Set) -> Set;
                fn union(Set, Set) -> Set;
                fn difference(Set, Set) -> Set;
                fn symmetric_difference(Set, Set) -> Set;
                fn complement(Set) -> Set;
            }
            let _: fn(Set) -> Option<Set> = |set| set.iter().next();
            let _: fn(Set) -> Option<(&'static str, Set)> = |set| set.iter_names().next();
        };
    };
}

/// A word of named bits, whose type a program reaches only through the field of `Cpu`.
macro_rules! cpu_bits {
    ($field:ident: $($get:ident $set:ident $with:ident $set_checked:ident $with_checked:ident,)*) => {
        const _: fn(Cpu) -> Cpu = |mut cpu| {
            fn implements<T: Copy + Debug + Default + Eq + From<u32> + Into<u32>>(_: T) {}
            implements(cpu.$field);
            let _: u32 = cpu.$field.into_bits();
            $(
                let bit: bool = cpu.$field.$get();
                cpu.$field.$set(bit);
                cpu.$field = cpu.$field.$with(bit);
                let _: Result<(), ()> = cpu.$field.$set_checked(bit);
                cpu.$field = cpu.$field.$with_checked(bit).unwrap();
            )*
            cpu
        };
    };
}

mod abi;
mod client;
mod counters;
mod trace;
