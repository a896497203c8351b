// SPDX-License-Identifier: MIT OR GPL-2.0

//! `include/ibs.h`, as bindgen gives it, with registers as plain integers.
//!
//! Kbuild runs bindgen for the module. Cargo uses the copy that `make abi` writes and
//! `make lint` checks, so that the tools build without libclang.

#![allow(missing_docs, non_camel_case_types)]

#[cfg(MODULE)]
include!(env!("IBS_ABI_RS"));
#[cfg(not(MODULE))]
include!("abi/generated.rs");

const _: () = {
    assert!(size_of::<ibs_op_v1>() == 104);
    assert!(size_of::<ibs_op>() == 120);
    assert!(size_of::<ibs_fetch>() == 64);
    assert!(size_of::<pebs_record>() == 208);
};
