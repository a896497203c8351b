// SPDX-License-Identifier: MIT OR GPL-2.0

//! Parquet: typed columns, with a null for what is not valid.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use ibs_trace::{Batch, Header, PrintableJson};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use crate::columns::{self, Kind, Table};
use crate::sink::{Context, Output, Sink};

/// A row group is held in memory, and so are a few bytes of footer for each one written.
const GROUP_ROWS: usize = 128 << 10;

/// One column of the row group that is being filled.
#[derive(Default)]
struct Cells {
    present: Vec<bool>,
    values: Vec<u64>,
}

pub struct Parquet<'a> {
    writer: SerializedFileWriter<Output<'a>>,
    table: Table,
    group: Vec<Cells>,
    rows: usize,
}

/// Parquet's physical and logical types, and the type that pandas should use.
fn types(kind: Kind) -> (&'static str, &'static str, &'static str) {
    match kind {
        Kind::Flag => ("boolean", "", "boolean"),
        Kind::Small => ("int32", "(INTEGER(32,false))", "UInt32"),
        Kind::Large | Kind::Word => ("int64", "(INTEGER(64,false))", "UInt64"),
        Kind::Duration => ("int64", "", "Int64"),
        Kind::Time => ("int64", "(TIMESTAMP(NANOS,true))", "datetime64[ns]"),
        Kind::Label(_) | Kind::Name => ("binary", "(STRING)", "string"),
    }
}

impl<'a> Parquet<'a> {
    pub fn new(out: Output<'a>, header: &Header) -> io::Result<Self> {
        let table = Table::new(header);
        let mut fields = String::new();
        let mut for_pandas = Vec::new();
        for column in &table.columns {
            let (name, (physical, logical, dtype)) = (column.name, types(column.kind));
            fields += &format!("optional {physical} {name} {logical};");
            for_pandas.push(json!({
                "name": name,
                "field_name": name,
                "pandas_type": dtype.to_lowercase(),
                "numpy_type": dtype,
                "metadata": null,
            }));
        }
        // Without this, pandas turns a column with nulls into floats, which round addresses.
        let for_pandas = json!({"columns": for_pandas, "index_columns": [], "column_indexes": []});
        let mut header_json = Vec::new();
        serde_json::to_writer(PrintableJson(&mut header_json), header)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(64 << 10)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_key_value_metadata(Some(vec![
                KeyValue::new("pandas".into(), for_pandas.to_string()),
                KeyValue::new(
                    "ibs.header".into(),
                    String::from_utf8_lossy(&header_json).into_owned(),
                ),
            ]));
        let schema =
            parse_message_type(&format!("message sample {{{fields}}}")).map_err(to_io_error)?;
        let writer = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()));
        Ok(Self {
            writer: writer.map_err(to_io_error)?,
            group: table.columns.iter().map(|_| Cells::default()).collect(),
            table,
            rows: 0,
        })
    }

    fn write_group(&mut self, context: &mut Context) -> io::Result<()> {
        let mut group = self.writer.next_row_group().map_err(to_io_error)?;
        for (column, cells) in self.table.columns.iter().zip(&mut self.group) {
            let out = group.next_column().map_err(to_io_error)?;
            let out = out.expect("the schema was made from these columns");
            match column.kind {
                Kind::Flag => cells.drain::<BoolType>(out, |flag| flag != 0),
                // Parquet keeps unsigned numbers in the bits of signed ones.
                Kind::Small => cells.drain::<Int32Type>(out, |bits| bits as i32),
                Kind::Large | Kind::Word | Kind::Duration | Kind::Time => {
                    cells.drain::<Int64Type>(out, |bits| bits as i64)
                }
                Kind::Label(words) => {
                    let words: Vec<ByteArray> = words.iter().map(|&word| word.into()).collect();
                    cells.drain::<ByteArrayType>(out, |index| words[index as usize].clone())
                }
                Kind::Name => {
                    let mut names = HashMap::<u64, ByteArray>::default();
                    cells.drain::<ByteArrayType>(out, |cell| {
                        let new = || columns::name(cell, context).into();
                        names.entry(cell).or_insert_with(new).clone()
                    })
                }
            }
            .map_err(to_io_error)?;
        }
        group.close().map_err(to_io_error)?;
        self.rows = 0;
        Ok(())
    }
}

impl Cells {
    fn drain<T: DataType>(
        &mut self,
        mut out: SerializedColumnWriter,
        convert: impl FnMut(u64) -> T::T,
    ) -> Result<(), ParquetError> {
        let mut values = self.values.drain(..).map(convert);
        for present in self.present.chunks(1024) {
            let levels: Vec<i16> = present.iter().map(|&present| present.into()).collect();
            let count = present.iter().filter(|&&present| present).count();
            let values: Vec<_> = values.by_ref().take(count).collect();
            out.typed::<T>().write_batch(&values, Some(&levels), None)?;
        }
        self.present.clear();
        out.close()
    }
}

impl Sink for Parquet<'_> {
    fn write(&mut self, batch: &Batch, context: &mut Context) -> io::Result<()> {
        for sample in batch.samples().zip(batch.records()) {
            let row = self.table.row(sample, context);
            for (column, cells) in self.table.columns.iter().zip(&mut self.group) {
                let value = (column.get)(&row);
                cells.present.push(value.is_some());
                cells.values.extend(value);
            }
            self.rows += 1;
            if self.rows == GROUP_ROWS {
                self.write_group(context)?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, context: &mut Context) -> io::Result<()> {
        if self.rows > 0 {
            self.write_group(context)?;
        }
        self.writer.close().map_err(to_io_error)?;
        Ok(())
    }
}

/// Unwraps an I/O error, so that the caller can recognise a closed pipe or a full disk.
fn to_io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => *cause,
            Err(cause) => io::Error::other(cause),
        },
        _ => io::Error::other(error),
    }
}
