//! Names that users choose. They are ASCII, so that they are safe in a URL path, a header and a log.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use crate::Digest;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("must be {rule}")]
pub struct NameError {
    rule: &'static str,
}

struct Grammar {
    rule: &'static str,
    accepts: fn(&[u8]) -> bool,
}

const NAME: Grammar = Grammar {
    rule: "1 to 128 letters, digits or any of `_-.:@+`, starting with a letter, a digit or `_`",
    accepts: |text| {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:@+".contains(byte);
        text.len() <= 128
            && text.first().is_some_and(|first| !b"-.:@+".contains(first))
            && text.iter().all(allowed)
    },
};

const KEY: Grammar = Grammar {
    rule: "1 to 255 visible ASCII characters, such as a UUID",
    accepts: |text| (1..=255).contains(&text.len()) && text.iter().all(u8::is_ascii_graphic),
};

const CODE: Grammar = Grammar {
    rule: "1 to 16 capital letters, digits or `_`, starting with a letter, such as USD",
    accepts: |text| {
        let allowed = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        text.len() <= 16 && text.first().is_some_and(u8::is_ascii_uppercase) && text.iter().all(allowed)
    },
};

const USER: Grammar = Grammar {
    rule: "`usr_` followed by 10 to 32 lowercase letters or digits",
    accepts: |text| {
        let allowed = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9');
        text.strip_prefix(b"usr_")
            .is_some_and(|rest| (10..=32).contains(&rest.len()) && rest.iter().all(allowed))
    },
};

impl Grammar {
    fn parse(&self, text: &str) -> Result<SmolStr, NameError> {
        if (self.accepts)(text.as_bytes()) { Ok(text.into()) } else { Err(NameError { rule: self.rule }) }
    }
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $grammar:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[serde(transparent)]
        pub struct $name(SmolStr);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                $grammar.parse(text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl From<&$name> for String {
            fn from(name: &$name) -> Self {
                name.as_str().to_owned()
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::text::deserialize(deserializer)
            }
        }
    };
}

name_type!(
    /// One marketplace. No record is shared between tenants.
    Tenant,
    NAME
);
name_type!(AccountId, NAME);
name_type!(SellerId, NAME);
name_type!(ToolName, NAME);
name_type!(
    /// The caller's idempotency key.
    RequestId,
    KEY
);
name_type!(
    /// An ISO 4217 code, or a marketplace's own unit such as `CREDITS`.
    Currency,
    CODE
);
name_type!(
    /// Who did something: a principal, or the user that a backend acts for.
    UserId,
    USER
);

impl UserId {
    /// The stable id of the principal called `name`.
    pub fn of_principal(name: &str) -> Self {
        Self(smol_str::format_smolstr!("usr_{:.16}", Digest::of(name)))
    }
}

impl AccountId {
    /// The account through which money in `currency` enters and leaves the ledger.
    pub fn clearing(currency: &Currency) -> Self {
        Self(smol_str::format_smolstr!("{CLEARING_PREFIX}{currency}"))
    }

    /// The same, for money that comes from cards and goes back to them.
    pub fn card_clearing(currency: &Currency) -> Self {
        Self(smol_str::format_smolstr!("{CLEARING_PREFIX}stripe:{currency}"))
    }

    pub fn is_clearing(&self) -> bool {
        self.0.starts_with(CLEARING_PREFIX)
    }

    /// The account that the platform's fees in `currency` go to.
    pub fn fees(currency: &Currency) -> Self {
        Self(smol_str::format_smolstr!("{FEES_PREFIX}{currency}"))
    }

    pub fn is_for_fees(&self) -> bool {
        self.0.starts_with(FEES_PREFIX)
    }
}

const CLEARING_PREFIX: &str = "clearing:";
const FEES_PREFIX: &str = "fees:";
