// SPDX-License-Identifier: MIT OR GPL-2.0

//! JSON forms of the values that are not text.

/// A path: a string if it is UTF-8, else an array of its bytes.
pub(crate) mod path {
    use serde::de::{value::SeqAccessDeserializer, Error, SeqAccess, Visitor};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::ffi::OsString;
    use std::fmt;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    pub(crate) fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(out),
            None => path.as_os_str().as_bytes().serialize(out),
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        input.deserialize_any(EitherForm)
    }

    /// An untagged enum would first buffer an array, with 32 bytes for each byte.
    struct EitherForm;

    impl<'de> Visitor<'de> for EitherForm {
        type Value = PathBuf;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string or an array of bytes")
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<PathBuf, E> {
            Ok(text.into())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, bytes: A) -> Result<PathBuf, A::Error> {
            let bytes = Vec::deserialize(SeqAccessDeserializer::new(bytes))?;
            Ok(OsString::from_vec(bytes).into())
        }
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
