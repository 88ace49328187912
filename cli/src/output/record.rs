//! A result as named fields, so that one description serves both people and programs.

use std::fmt;

use quittance_proto::convert;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::printable;

/// Named values, in order.
#[derive(Default)]
pub struct Record(Vec<(&'static str, Field)>);

#[derive(Serialize)]
#[serde(untagged)]
pub enum Field {
    Text(String),
    /// Text too, except to a spreadsheet.
    Time(String),
    Integer(i64),
    Measure(f64),
    Flag(bool),
    /// JSON text, whose bytes are kept as they are.
    Json(Box<RawValue>),
    Record(Record),
    List(Vec<Field>),
}

impl Record {
    pub fn with(mut self, name: &'static str, value: impl Into<Field>) -> Self {
        self.0.push((name, value.into()));
        self
    }

    /// Adds the field only if it has a value.
    pub fn with_some(self, name: &'static str, value: Option<impl Into<Field>>) -> Self {
        value.into_iter().fold(self, |record, value| record.with(name, value))
    }

    /// Adds the field unless it is empty, which is how the API leaves text out.
    pub fn with_text(self, name: &'static str, text: &str) -> Self {
        self.with_some(name, Some(text).filter(|text| !text.is_empty()))
    }

    /// Adds the field unless it is zero, which is how the API leaves a number out.
    pub fn with_nonzero(self, name: &'static str, number: i64) -> Self {
        self.with_some(name, Some(number).filter(|number| *number != 0))
    }

    pub fn get(&self, name: &str) -> Option<&Field> {
        self.0.iter().find(|(each, _)| *each == name).map(|(_, field)| field)
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name, field)))
    }
}

/// A line for each field, and one for each item of a list.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.0.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        let mut lines = Vec::new();
        for (name, field) in &self.0 {
            let items = if let Field::List(items) = field { items } else { std::slice::from_ref(field) };
            let labels = std::iter::once(name.replace('_', " ")).chain(std::iter::repeat(String::new()));
            lines.extend(labels.zip(items).map(|(label, item)| format!("{label:width$}  {item}")));
        }
        f.write_str(&lines.join("\n"))
    }
}

/// The value on one line.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&match self {
            Self::Text(text) | Self::Time(text) => printable(text),
            Self::Integer(number) => number.to_string(),
            Self::Measure(number) => number.to_string(),
            Self::Flag(flag) => if *flag { "yes" } else { "no" }.into(),
            Self::Json(json) => printable(json.get()),
            Self::Record(Record(fields)) => join(fields.iter().map(|(_, field)| field), "  "),
            Self::List(items) => join(items.iter(), ", "),
        })
    }
}

fn join<'a>(fields: impl Iterator<Item = &'a Field>, separator: &str) -> String {
    fields.map(Field::to_string).collect::<Vec<_>>().join(separator)
}

impl Field {
    pub fn json(text: &str) -> serde_json::Result<Self> {
        RawValue::from_string(text.into()).map(Self::Json)
    }
}

macro_rules! fields_from {
    ($($source:ty => $convert:expr),+ $(,)?) => {$(
        impl From<$source> for Field {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )+};
}

fields_from! {
    String => Self::Text,
    &str => |text: &str| Self::Text(text.into()),
    i64 => Self::Integer,
    i32 => |number: i32| Self::Integer(number.into()),
    u32 => |number: u32| Self::Integer(number.into()),
    u64 => |count: u64| Self::Integer(count.try_into().unwrap_or(i64::MAX)),
    f64 => Self::Measure,
    bool => Self::Flag,
    Record => Self::Record,
    prost_types::Timestamp => |time| Self::Time(convert::read_timestamp(time).to_string()),
}

impl<T: Into<Self>> FromIterator<T> for Field {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(T::into).collect())
    }
}
