//! How Rust values become columns, and back.

use std::time::Duration;

use quittance_formats::{
    AccountId, Amount, Currency, Digest, Id, IdKind, RequestId, SellerId, Tenant, Timestamp, ToolName,
    UserId, json::Canonical,
};
use serde::{Serialize, de::DeserializeOwned};

use super::DbError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Integer,
    Text,
    Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Kind {
    pub(super) fn null(self) -> Value {
        match self {
            Self::Integer => Value::Integer(None),
            Self::Text => Value::Text(None),
            Self::Bytes => Value::Bytes(None),
        }
    }
}

pub trait ToColumn {
    const KIND: Kind;

    fn to_value(&self) -> Value;
}

pub trait FromColumn: ToColumn + Sized {
    fn from_value(value: Value) -> Result<Self, DbError>;
}

macro_rules! base_column {
    ($($type:ty => $kind:ident),+) => {$(
        impl ToColumn for $type {
            const KIND: Kind = Kind::$kind;

            fn to_value(&self) -> Value {
                Value::$kind(Some(self.to_owned()))
            }
        }

        impl FromColumn for $type {
            fn from_value(value: Value) -> Result<Self, DbError> {
                let Value::$kind(Some(inner)) = value else { return Err(DbError::rejected("a column is NULL")) };
                Ok(inner)
            }
        }
    )+};
}

base_column!(i64 => Integer, String => Text, Vec<u8> => Bytes);

/// Stores types as their text, and reads them back through `FromStr`.
#[macro_export]
macro_rules! text_column {
    ($type:ty $(where $parameter:ident: $bound:path)?) => {
        impl$(<$parameter: $bound>)? $crate::db::ToColumn for $type {
            const KIND: $crate::db::Kind = $crate::db::Kind::Text;

            fn to_value(&self) -> $crate::db::Value {
                $crate::db::Value::Text(Some(self.to_string()))
            }
        }

        impl$(<$parameter: $bound>)? $crate::db::FromColumn for $type {
            fn from_value(value: $crate::db::Value) -> Result<Self, $crate::db::DbError> {
                <String as $crate::db::FromColumn>::from_value(value)?.parse().map_err($crate::db::DbError::rejected)
            }
        }
    };
    ($($type:ty),+) => {
        $($crate::text_column!($type);)+
    };
}

text_column!(Tenant, AccountId, SellerId, ToolName, RequestId, Currency, UserId, Digest);
text_column!(Id<K> where K: IdKind);

/// Stores a type as another, by way of two conversions.
macro_rules! column_as {
    ($type:ty as $base:ty, $to:expr, $from:expr) => {
        impl ToColumn for $type {
            const KIND: Kind = <$base>::KIND;

            fn to_value(&self) -> Value {
                let to: fn(&Self) -> Value = $to;
                to(self)
            }
        }

        impl FromColumn for $type {
            fn from_value(value: Value) -> Result<Self, DbError> {
                <$base>::from_value(value).and_then($from)
            }
        }
    };
}

column_as!(bool as i64, |flag| i64::from(*flag).to_value(), |number| Ok(number != 0));
column_as!(Timestamp as i64, |time| time.millis().to_value(), |millis| Ok(Self::from_millis(millis)));
column_as!(Amount as i64, |amount| amount.units().to_value(), |units| units
    .try_into()
    .map_err(DbError::rejected));
column_as!(Canonical as Vec<u8>, |json| json.as_bytes().to_value(), |bytes| Ok(Self::from_stored(bytes)));

/// In milliseconds, as times are.
impl ToColumn for Duration {
    const KIND: Kind = Kind::Integer;

    fn to_value(&self) -> Value {
        Value::Integer(self.as_millis().try_into().ok())
    }
}

impl ToColumn for str {
    const KIND: Kind = Kind::Text;

    fn to_value(&self) -> Value {
        Value::Text(Some(self.to_owned()))
    }
}

impl ToColumn for [u8] {
    const KIND: Kind = Kind::Bytes;

    fn to_value(&self) -> Value {
        Value::Bytes(Some(self.to_vec()))
    }
}

impl<T: ToColumn + ?Sized> ToColumn for &T {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Value {
        T::to_value(self)
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    const KIND: Kind = T::KIND;

    fn to_value(&self) -> Value {
        self.as_ref().map_or(T::KIND.null(), T::to_value)
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    fn from_value(value: Value) -> Result<Self, DbError> {
        (value != T::KIND.null()).then(|| T::from_value(value)).transpose()
    }
}

/// The part of a record that no query looks into, as MessagePack.
///
/// Fields go by position and variants by name. So stored data keeps opening as long as new fields come
/// last, with `#[serde(default)]`, and no variant is renamed.
#[derive(Debug)]
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> Body<T> {
    /// For reads where one damaged row must not fail the others.
    pub fn decode(bytes: Vec<u8>) -> Result<T, DbError> {
        rmp_serde::from_slice(&bytes).map_err(DbError::rejected)
    }
}

impl<T: Serialize> ToColumn for Body<T> {
    const KIND: Kind = Kind::Bytes;

    /// A value that does not serialize becomes NULL, which the column's constraint refuses.
    fn to_value(&self) -> Value {
        let mut bytes = Vec::with_capacity(512);
        Value::Bytes(rmp_serde::encode::write(&mut bytes, &self.0).ok().map(|()| bytes))
    }
}

impl<T: Serialize + DeserializeOwned> FromColumn for Body<T> {
    fn from_value(value: Value) -> Result<Self, DbError> {
        Self::decode(Vec::from_value(value)?).map(Self)
    }
}

/// A tuple of columns to write.
pub trait Columns {
    fn append_to(&self, values: &mut Vec<Value>);
}

/// A tuple of columns to read.
pub trait FromColumns: Sized {
    const KINDS: &'static [Kind];

    fn from_values(values: Vec<Value>) -> Result<Self, DbError>;
}

impl Columns for () {
    fn append_to(&self, _: &mut Vec<Value>) {}
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case, reason = "the type parameters double as bindings")]
        impl<$first: ToColumn, $($rest: ToColumn),*> Columns for ($first, $($rest),*) {
            fn append_to(&self, values: &mut Vec<Value>) {
                let ($first, $($rest),*) = self;
                values.extend([$first.to_value(), $($rest.to_value()),*]);
            }
        }

        impl<$first: FromColumn, $($rest: FromColumn),*> FromColumns for ($first, $($rest),*) {
            const KINDS: &'static [Kind] = &[$first::KIND, $($rest::KIND),*];

            fn from_values(values: Vec<Value>) -> Result<Self, DbError> {
                let mut values = values.into_iter();
                let mut next = || values.next().ok_or_else(|| DbError::rejected("a row is too short"));
                Ok(($first::from_value(next()?)?, $($rest::from_value(next()?)?),*))
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
