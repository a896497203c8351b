// SPDX-License-Identifier: MIT OR GPL-2.0

//! The register declarations against plain shifts and masks, written from the manual's tables.

use ibs_core::device::Unit;
use ibs_core::registers::*;
use proptest::prelude::*;

/// Asserts that each field of `$register` is the given inclusive range of bits.
macro_rules! layout {
    ($register:ty, $raw:expr, { $($field:ident: $high:literal : $low:literal),* $(,)? }) => {
        let register = <$register>::from($raw);
        $(prop_assert_eq!(
            u64::from(register.$field()),
            u64::from($raw) << (63 - $high) >> (63 - $high + $low),
            "{}",
            stringify!($field)
        );)*
    };
}

proptest! {
    #[test]
    fn op_fields_lie_where_the_manual_says(raw: u64) {
        layout!(OpCtl, raw, {
            max_cnt: 15:0, l3_miss_only: 16:16, en: 17:17, val: 18:18, cnt_ctl: 19:19,
            max_cnt_ext: 26:20, cur_cnt: 58:32, ld_lat_thrsh: 62:59, ld_lat_en: 63:63,
        });
        layout!(OpCtl2, raw, { dis: 0:0, exclude_user: 1:1, exclude_kernel: 2:2, strm_st_only: 3:3 });
        layout!(OpData, raw, {
            comp_to_ret_ctr: 15:0, tag_to_ret_ctr: 31:16, brn_resync: 32:32, misp_return: 33:33,
            is_return: 34:34, brn_taken: 35:35, brn_misp: 36:36, brn_ret: 37:37,
            rip_invalid: 38:38, brn_fuse: 39:39, microcode: 40:40,
        });
        layout!(OpData2, raw, {
            data_src_lo: 2:0, rmt_node: 4:4, cache_hit_st: 5:5, data_src_hi: 7:6, strm_st: 8:8,
            rmt_socket: 9:9,
        });
        layout!(OpData3, raw, {
            ld_op: 0:0, st_op: 1:1, l1_tlb_miss: 2:2, l2_tlb_miss: 3:3, l1_tlb_hit_2m: 4:4,
            l1_tlb_hit_1g: 5:5, l2_tlb_hit_2m: 6:6, dc_miss: 7:7, misaligned: 8:8,
            ld_bank_conflict: 9:9, st_bank_conflict: 10:10, st_to_ld_forwarded: 11:11,
            st_to_ld_cancelled: 12:12, write_combining: 13:13, uncacheable: 14:14,
            locked_op: 15:15, no_mab_alloc: 16:16, lin_addr_valid: 17:17, phy_addr_valid: 18:18,
            l2_tlb_hit_1g: 19:19, l2_miss: 20:20, sw_pf: 21:21, mem_width: 25:22,
            open_mem_reqs: 31:26, dc_miss_lat: 47:32, tlb_refill_lat: 63:48,
        });
    }

    #[test]
    fn fetch_fields_lie_where_the_manual_says(raw: u64) {
        layout!(FetchCtl, raw, {
            max_cnt: 15:0, cnt: 31:16, lat: 47:32, en: 48:48, val: 49:49, comp: 50:50,
            ic_miss: 51:51, phy_addr_valid: 52:52, l1_tlb_pg_sz: 54:53, l1_tlb_miss: 55:55,
            l2_tlb_miss: 56:56, rand_en: 57:57, l2_miss: 58:58, l3_miss_only: 59:59,
            oc_miss: 60:60, l3_miss: 61:61,
        });
        layout!(FetchCtl2, raw, { dis: 0:0, lat_thrsh: 4:1, exclude_kernel: 5:5, exclude_user: 6:6 });
        layout!(FetchCtlExtd, raw, { itlb_refill_lat: 15:0 });
        layout!(IbsCtl, raw, { lvt_offset: 3:0, lvt_offset_valid: 8:8 });
    }

    #[test]
    fn capabilities_lie_where_linux_says(raw: u32) {
        layout!(Capabilities, raw, {
            valid: 0:0, fetch: 1:1, op: 2:2, op_cur_cnt: 3:3, op_cnt_ctl: 4:4, branch_target: 5:5,
            op_cnt_ext: 6:6, rip_invalid: 7:7, branch_fuse: 8:8, fetch_ctl_extd: 9:9,
            op_data4: 10:10, zen4: 11:11, load_latency: 12:12, dis: 13:13, fetch_latency: 14:14,
            bit63_filter: 15:15, streaming_store: 16:16, dtlb_page_size: 19:19,
        });
    }

    #[test]
    fn an_op_period_round_trips_and_touches_nothing_else(
        raw: u64,
        steps in prop_oneof![9..=0x7f_ffffu32, Just(9), Just(0xffff), Just(0x1_0000), Just(0x7f_ffff)],
    ) {
        let period = u64::from(steps) << 4;
        let expected = raw & !0x7f0_ffff | period >> 4 & 0xffff | period & 0x7f0_0000;
        prop_assert_eq!(Unit::Op.with_period(raw, steps << 4), expected);
        prop_assert_eq!(Unit::Op.period(expected), steps << 4);
    }

    #[test]
    fn a_fetch_period_round_trips_and_touches_nothing_else(raw: u64, steps in 1..=0xffffu32) {
        let expected = raw & !0xffff | u64::from(steps);
        prop_assert_eq!(Unit::Fetch.with_period(raw, steps << 4), expected);
        prop_assert_eq!(Unit::Fetch.period(expected), steps << 4);
    }

    #[test]
    fn any_count_stays_inside_its_field(raw: u64, count: u32) {
        let op = Unit::Op.with_count(raw, count);
        prop_assert_eq!((op ^ raw) & !(0x7ff_ffff << 32), 0);
        prop_assert_eq!(Unit::Op.count(op), count & 0x7ff_ffff);
        let fetch = Unit::Fetch.with_count(raw, count);
        prop_assert_eq!((fetch ^ raw) & !0xffff_0000, 0);
        prop_assert_eq!(Unit::Fetch.count(fetch), count & 0xf_fff0);
    }
}
