//! The formats, through their public interface.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod delegation;
mod fees;
mod grants;
mod json;
mod json_large;
mod json_properties;
mod pointers;
mod receipts;
mod states;
mod support;
mod values;
mod vectors;
