// SPDX-License-Identifier: MIT OR GPL-2.0

//! JSON forms of the values that are not text.

/// A path: a string if it is UTF-8, else an array of its bytes.
pub(crate) mod path {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    pub(crate) fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(out),
            None => path.as_os_str().as_bytes().serialize(out),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Form {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Form::deserialize(input)? {
            Form::Text(text) => text.into(),
            Form::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}

/// Bytes, as two hexadecimal digits each.
pub(crate) mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        let pairs: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        out.serialize_str(&pairs.concat())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        let digit = |byte: Option<&u8>| Some(char::from(*byte?).to_digit(16)? as u8);
        String::deserialize(input)?
            .as_bytes()
            .chunks(2)
            .map(|pair| Some(digit(pair.first())? << 4 | digit(pair.get(1))?))
            .collect::<Option<_>>()
            .ok_or_else(|| D::Error::custom("not pairs of hexadecimal digits"))
    }
}
