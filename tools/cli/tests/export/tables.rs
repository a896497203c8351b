// SPDX-License-Identifier: MIT OR GPL-2.0

//! `--format csv` and `--format parquet`.

use std::fs::File;
use std::path::Path;

use ibs_core::abi::{ibs_fetch, ibs_op};
use ibs_trace::{Engine, Event, Exec, Fork, Name};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::support::*;

/// The cells that are not empty, as `title=value`, in the order of the columns.
fn filled(csv: &[u8]) -> String {
    let mut lines = std::str::from_utf8(csv)
        .unwrap()
        .lines()
        .map(|line| line.split(','));
    let cells = lines.next().unwrap().zip(lines.next().unwrap());
    let cells = cells.filter(|(_, value)| !value.is_empty());
    cells
        .map(|(title, value)| format!("{title}={value}"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn name(tsc: u64, tid: i32, text: &str) -> Event {
    let mut name = Name::default();
    (name.tsc, name.pid, name.tid, name.name) = (tsc, tid, tid, text.into());
    name.into()
}

fn open_parquet(file: &Path) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(file).unwrap()).unwrap()
}

/// The registers are those of the real sample in perf's manual page for IBS.
#[test]
fn a_store_has_only_its_valid_fields() {
    let mut header = header::<ibs_op>(ZEN4);
    (header.clock.tsc_khz, header.clock.tsc, header.clock.unix_ns) = (2_000_000, 1000, 7_000);
    let store = ibs_op {
        op_ctl: 0x2c3_0006_186a,
        op_rip: 0xffff_ffff_8204_aea7,
        op_data: 0x100_0255_0001,
        op_data2: 0x13,
        op_data3: 0x3196_0092,
        dc_lin_ad: 0xff11_0008_a539_8920,
        dc_phys_ad: 0x8_a539_8920,
        br_target: 0xbad,
        tsc: 3000,
        tid: 6,
        pid: 5,
        cpu: 4,
        ..Default::default()
    };
    let file = trace_with(&header, |writer| writer.write_records(&[store]).unwrap());
    assert_eq!(
        filled(&export(&file, "")),
        "engine=op tsc=3000 elapsed_ns=1000 time=8000 cpu=4 pid=5 tid=6 kernel=1 period=100000 \
         ip=0xffffffff8204aea7 exact_ip=1 load=0 store=1 locked=0 prefetch=0 misaligned=0 \
         width=32 data_address=0xff110008a5398920 physical_address=0x8a5398920 cache_miss=1 \
         l2_miss=1 joined_miss=0 open_requests=12 tlb=l1_hit tlb_refill_latency=0 \
         page_size=2097152 branch=0 tag_to_retire=597 completion_to_retire=1 guest=0 \
         microcode=1 object=[kernel] mapping=[kernel]"
    );
}

#[test]
fn a_guests_sample_is_labelled() {
    let ops = [0, 1, 2].map(|kern_mode| ibs_op {
        kern_mode,
        ..Default::default()
    });
    let rows = rows(&export(&trace(ZEN4, &ops), ""));
    assert_eq!([0, 1, 2].map(|row| &*rows[row]["guest"]), ["0", "0", "1"]);
}

#[test]
fn microcodes_own_memory_has_no_physical_address() {
    let load = ibs_op {
        op_data: 1 << 40,
        op_data3: 1 | 1 << 18,
        dc_phys_ad: 0x2a0,
        ..Default::default()
    };
    for cpu in [ZEN2, ZEN3, ZEN4] {
        let file = trace(cpu, &[load]);
        let row = &rows(&export(&file, ""))[0];
        assert_eq!([&row["microcode"], &row["physical_address"]], ["1", ""]);
        let row = &rows(&export(&file, "--format toolkit-csv"))[0];
        assert_eq!(row["IbsDcPhysAd"], "-");
    }
}

#[test]
fn only_a_branch_is_fused_and_only_where_the_cpu_tells() {
    const BRANCH: u64 = 1 << 37;
    const FUSED: u64 = 1 << 39;
    let ops = [BRANCH | FUSED, BRANCH, FUSED].map(|op_data| ibs_op {
        op_data,
        ..Default::default()
    });
    for (cpu, expected) in [(ZEN2, ["1", "0", ""]), ((0x15, 1, 0xff), [""; 3])] {
        let rows = rows(&export(&trace(cpu, &ops), ""));
        assert_eq!([0, 1, 2].map(|row| &*rows[row]["branch_fused"]), expected);
    }
}

#[test]
fn every_source_has_its_name() {
    let load = |(op_data2, op_data3)| ibs_op {
        op_data2,
        op_data3,
        ..Default::default()
    };
    let beyond_l2 = [1, 2, 5, 3, 0x13, 6, 0x40, 7, 0x44].map(|code| (code, 0x10_0081));
    let loads: Vec<_> = [(0, 1), (0, 0x81)]
        .into_iter()
        .chain(beyond_l2)
        .map(load)
        .collect();
    let rows = rows(&export(&trace(ZEN4, &loads), ""));
    assert_eq!(
        rows.iter()
            .map(|row| &*row["source"])
            .collect::<Vec<_>>()
            .join(" "),
        "l1 l2 l3 peer_cache remote_cache local_dram remote_dram persistent cxl io other"
    );
}

#[test]
fn zen_3_cannot_tell_a_peer_cache_from_l3() {
    let loads = [2, 3].map(|op_data2| ibs_op {
        op_data2,
        op_data3: 0x10_0081,
        ..Default::default()
    });
    for (cpu, expected) in [(ZEN3, ["1", ""]), (ZEN4, ["0", ""])] {
        let rows = rows(&export(&trace(cpu, &loads), ""));
        assert!(rows.iter().map(|row| &row["may_be_l3"]).eq(expected));
    }
}

#[test]
fn a_false_fetch_of_erratum_1197_says_nothing() {
    let fetch = ibs_fetch {
        fetch_ctl: 0x1f_0063_0000_0001,
        ..Default::default()
    };
    let csv = export(&trace(ZEN3, &[fetch]), "");
    assert_eq!(
        filled(&csv),
        "engine=fetch cpu=0 pid=0 tid=0 kernel=0 period=16 guest=0"
    );
}

#[test]
fn a_pebs_dump_has_its_registers() {
    let words = [0x246, 0x1004]
        .into_iter()
        .chain(0xa0..0xb0)
        .chain([1, 0x2000, 0x19, 300, 0x1000, 0, 99]);
    let dump = file_of(&words.flat_map(u64::to_le_bytes).collect::<Vec<_>>());
    let options = "--pebs-format 3 --pebs-cpu skylake-server --pebs-event loads";
    assert_eq!(
        filled(&export(&dump, options)),
        "engine=pebs tsc=99 kernel=0 ip=0x1000 exact_ip=1 load=1 store=0 locked=0 \
         data_address=0x2000 source=persistent latency=300 cache_miss=1 l2_miss=1 l3_miss=1 \
         joined_miss=0 tlb=miss guest=0 tsx=0x0 \
         rflags=0x246 rax=0xa0 rbx=0xa1 rcx=0xa2 rdx=0xa3 rsi=0xa4 rdi=0xa5 rbp=0xa6 rsp=0xa7 \
         r8=0xa8 r9=0xa9 r10=0xaa r11=0xab r12=0xac r13=0xad r14=0xae r15=0xaf"
    );
    let (_, warning) = export_warned(&dump, "--pebs-format 3");
    assert!(warning.contains("give --pebs-cpu"), "{warning}");
}

#[test]
fn a_thread_has_the_name_of_its_time_whatever_the_order_in_the_file() {
    let (mut fork, mut exec) = (Fork::default(), Exec::default());
    (fork.tsc, fork.pid, fork.tid, fork.parent) = (20, 2, 2, 1);
    (exec.tsc, exec.pid) = (40, 2);
    let events = [
        name(50, 2, "cc"),
        exec.into(),
        name(25, 1, "make"),
        fork.into(),
        name(10, 1, "sh"),
    ];
    let cases = [
        (1, 5, "sh"),
        (1, 30, "make"),
        (2, 30, "sh"),
        (2, 45, "cc"),
        (3, 45, ""),
    ];
    let file = trace_with(&header::<ibs_op>(ZEN4), |writer| {
        let ops = cases.map(|(tid, tsc, _)| ibs_op {
            tid,
            tsc,
            ..Default::default()
        });
        writer.write_records(&ops).unwrap();
        events
            .into_iter()
            .for_each(|event| writer.write_event(event).unwrap());
    });
    let rows = rows(&export(&file, ""));
    assert_eq!(
        rows.iter().map(|row| &*row["comm"]).collect::<Vec<_>>(),
        cases.map(|case| case.2)
    );
}

#[test]
fn a_name_stays_text() {
    for (text, cell) in [
        ("größe", "größe"),
        ("a,\"b\"", "\"a,\"\"b\"\"\""),
        ("=1+1", "\"'=1+1\""),
        (" @SUM(A1)", "\"' @SUM(A1)\""),
        ("a;=1", "\"a;=1\""),
        ("\x1b[2J\r\n", "\\u{1b}[2J\\r\\n"),
    ] {
        let file = trace_with(&header::<ibs_op>(ZEN4), |writer| {
            writer.write_event(name(0, 0, text)).unwrap();
            writer.write_records(&[ibs_op::default()]).unwrap();
        });
        let csv = String::from_utf8(export(&file, "")).unwrap();
        assert!(csv.contains(&format!("\nop,,,,0,0,0,{cell},0,")), "{csv}");
    }
}

/// Random bytes make records that no CPU would, so this also fuzzes the decoder and the writers.
#[test]
fn parquet_has_the_cells_of_the_csv_typed_and_null_where_those_are_empty() {
    let mut rng = fastrand::Rng::with_seed(1);
    for cpu in [
        (0x10, 4, 0x1f),
        (0x14, 2, 0xff),
        ZEN3,
        (0x1a, 0x50, 0x9_fbff),
        (0, 0, 0),
    ] {
        let mut header = header::<ibs_core::abi::pebs_record>(cpu);
        (header.clock.tsc_khz, header.clock.tsc, header.clock.unix_ns) = (3_000_000, 1 << 63, 1);
        let file = trace_with(&header, |writer| {
            writer.write_event(name(0, 0, "idle")).unwrap();
            writer.write_records(&[ibs_op::default()]).unwrap();
            for engine in [Engine::Op, Engine::Fetch, Engine::Pebs] {
                let mut bytes = vec![0; 400 * engine.record_size()];
                rng.fill(&mut bytes);
                writer.write_batch(engine, &bytes).unwrap();
            }
        });
        let csv = rows(&export(&file, "--format csv"));
        let parquet = open_parquet(&file_of(&export(&file, "--format parquet")));
        assert_eq!(
            (csv.len(), parquet.metadata().file_metadata().num_rows()),
            (1201, 1201)
        );
        for (typed, text) in parquet.get_row_iter(None).unwrap().zip(csv) {
            for (title, field) in typed.unwrap().get_column_iter() {
                let expected = match field {
                    Field::Null => String::new(),
                    Field::Bool(flag) => u8::from(*flag).to_string(),
                    Field::ULong(word) if text[title].starts_with("0x") => format!("{word:#x}"),
                    Field::Str(text) => text.clone(),
                    Field::UInt(_) | Field::ULong(_) | Field::Long(_) => field.to_string(),
                    _ => panic!("{title} is {field:?}"),
                };
                assert_eq!(text[title], expected, "{title}");
            }
        }
    }
}

#[test]
fn parquet_keeps_rows_across_groups_and_tells_pandas_its_types() {
    let fetch = |tsc| ibs_fetch {
        tsc,
        ..Default::default()
    };
    let file = trace(ZEN4, &(1..=132_000).map(fetch).collect::<Vec<_>>());
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.parquet");
    assert!(command(&file, "-o").arg(&out).status().unwrap().success());

    let parquet = open_parquet(&out);
    let metadata = parquet.metadata().file_metadata();
    assert_eq!(
        (parquet.num_row_groups(), metadata.num_rows()),
        (2, 132_000)
    );
    let group = parquet.get_row_group(1).unwrap();
    let times = group
        .get_row_iter(None)
        .unwrap()
        .map(|row| row.unwrap().into_columns().remove(1).1);
    assert!(times.eq((131_073..=132_000).map(Field::ULong)));

    let json = |key| -> serde_json::Value {
        let pair = metadata
            .key_value_metadata()
            .unwrap()
            .iter()
            .find(|pair| pair.key == key);
        serde_json::from_str(pair.unwrap().value.as_ref().unwrap()).unwrap()
    };
    let ip = &json("pandas")["columns"][10];
    assert!(ip["name"] == "ip" && ip["numpy_type"] == "UInt64");
    assert_eq!(json("ibs.header")["processor"]["family"], 0x19);
}

#[test]
fn a_trace_without_samples_gives_a_table_without_rows() {
    let file = trace::<ibs_op>(ZEN4, &[]);
    assert!(rows(&export(&file, "-o -")).is_empty());
    let out = file_of(&export(&file, "--format parquet"));
    assert_eq!(open_parquet(&out).metadata().file_metadata().num_rows(), 0);
}
