use encoding_rs::Encoding;

use crate::{Error, Result};

/// What a user says of text files, in place of what would be found or assumed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TextSettings {
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    pub encoding: Option<&'static Encoding>,
}

impl TextSettings {
    pub fn new(delimiter: Option<&str>, header: Option<bool>, encoding: Option<&str>) -> Result<Self> {
        let delimiter = delimiter.map(|text| match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            [byte] if !b"\r\n\"".contains(byte) => Ok(*byte),
            _ => Err(Error::config(format!(
                "the delimiter {text:?} is not `tab` or one ASCII character other than a quote"
            ))),
        });
        let encoding = encoding.map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| Error::config(format!("`{label}` is not an encoding such as windows-1252 or shift_jis")))
        });
        Ok(Self { delimiter: delimiter.transpose()?, header, encoding: encoding.transpose()? })
    }
}
