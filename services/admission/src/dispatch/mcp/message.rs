//! What a server's messages mean. The output is cut out of them as raw text, for the canonicaliser to judge.

use quittance_formats::{Amount, json::Canonical};
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use crate::{
    dispatch::{Answer, Body, NoAnswer},
    domain::{Denial, Failure, McpVersion},
};

const METHOD_NOT_FOUND: i32 = -32601;
/// Of the id of a server's own request, which is sent back.
const MAX_ID_BYTES: usize = 1024;

pub(super) enum Message {
    Result(Box<RawValue>),
    /// The server asks something of us.
    Request {
        answer: Value,
    },
    Unrelated,
}

impl Message {
    /// Reads a message that came while the request `awaited` was open. An error in answer to it is a failure.
    pub fn read(text: &[u8], awaited: &str) -> Result<Self, NoAnswer> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            method: Option<String>,
            result: Option<Box<RawValue>>,
            error: Option<IgnoredAny>,
        }
        let text = str::from_utf8(text).map_err(|_| Denial::NotJson("invalid UTF-8".into()))?;
        let Envelope { id, method, result, error } = parse(text.trim_start_matches('\u{feff}'))?;
        let is_awaited = id.is_some_and(|id| parse::<String>(id.get()).is_ok_and(|id| id == awaited));
        match (method, id) {
            (Some(method), Some(id)) if id.get().len() <= MAX_ID_BYTES => {
                let mut answer = json!({"jsonrpc": "2.0", "id": parse::<Value>(id.get())?});
                match method.as_str() {
                    "ping" => answer["result"] = json!({}),
                    _ => answer["error"] = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"}),
                }
                Ok(Self::Request { answer })
            }
            // A server that could not read a request has no id to answer with.
            (None, _) if error.is_some() && (is_awaited || id.is_none()) => Err(Failure::RpcError.into()),
            (None, _) if is_awaited => Ok(Self::Result(result.ok_or(Failure::BrokenReply)?)),
            _ => Ok(Self::Unrelated),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolResult<'a> {
    is_error: Option<bool>,
    result_type: Option<String>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    structured_content: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<Meta<'a>>,
}

#[derive(Deserialize)]
struct Meta<'a> {
    #[serde(borrow, rename = "quittance/cost")]
    cost: Option<&'a RawValue>,
}

/// The output and the cost in the result of `tools/call`.
pub(super) fn answer(result: &RawValue, version: McpVersion, text_is_json: bool) -> Result<Answer, NoAnswer> {
    let result: ToolResult = parse(result.get())?;
    if result.is_error == Some(true) {
        return Err(Failure::ToolError.into());
    }
    if result.result_type.is_some_and(|it| it != "complete") {
        return Err(Failure::ToolUnfinished.into());
    }
    let cost = result.meta.and_then(|meta| meta.cost).map(|cost| amount(cost).ok_or(Failure::BadCost));
    // Before any value was allowed there, `null` was how some servers left it out.
    let structured =
        result.structured_content.filter(|value| version == McpVersion::Stateless || value.get() != "null");
    let output = match structured {
        Some(value) => value.get().to_owned(),
        None => {
            let text = result.content.and_then(only_text).ok_or(Denial::NotOneValue)?;
            match text_is_json {
                true => parse(text).map_err(|_| Denial::NotJson("lone surrogate".into()))?,
                false => text.to_owned(),
            }
        }
    };
    Ok(Answer { body: Body::Value(output.into_bytes()), cost: cost.transpose()? })
}

/// The JSON string in `content`, if that is exactly one block of text.
fn only_text(content: &RawValue) -> Option<&str> {
    #[derive(Deserialize)]
    struct Block<'a> {
        r#type: String,
        #[serde(borrow)]
        text: &'a RawValue,
    }
    let [block]: [Block; 1] = parse(content.get()).ok()?;
    Some(block.text.get()).filter(|text| block.r#type == "text" && text.starts_with('"'))
}

/// By way of canonical text, where `40.0` is `40`.
fn amount(number: &RawValue) -> Option<Amount> {
    Canonical::parse(number.get()).ok()?.as_text().parse().ok()
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Failure> {
    serde_json::from_str(text).map_err(|_| Failure::BrokenReply)
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}
