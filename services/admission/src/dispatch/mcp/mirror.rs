//! The arguments that a tool's schema marks with `x-mcp-header`, which must be copied to headers.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use quittance_formats::{
    ToolName,
    json::{Canonical, Pointer},
};
use serde_json::Value;

/// What one server can make us remember, over all its tools.
const MAX_BYTES: usize = 256 << 10;
const MAX_PER_TOOL: usize = 64;

#[derive(Default)]
pub(super) struct Mirrors {
    by_tool: HashMap<ToolName, Vec<(Pointer, HeaderName)>>,
    bytes: usize,
}

impl Mirrors {
    /// Takes one item of `tools/list`.
    pub fn note(&mut self, tool: &Value) {
        if let Some(Ok(name)) = tool["name"].as_str().map(str::parse) {
            self.walk(&name, &tool["inputSchema"], &mut String::new());
        }
    }

    /// The JSON reader has bounded the depth.
    fn walk(&mut self, tool: &ToolName, schema: &Value, pointer: &mut String) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let parent = pointer.len();
            pointer.extend(["/", &key.replace('~', "~0").replace('/', "~1")]);
            if let Some(header) = property["x-mcp-header"].as_str() {
                self.add(tool, pointer, header);
            }
            self.walk(tool, property, pointer);
            pointer.truncate(parent);
        }
    }

    fn add(&mut self, tool: &ToolName, pointer: &str, header: &str) {
        self.bytes = self.bytes.saturating_add(tool.as_str().len() + pointer.len() + header.len());
        if self.bytes <= MAX_BYTES
            && let (Ok(pointer), Ok(header)) = (pointer.parse(), format!("mcp-param-{header}").parse())
        {
            let mirrors = self.by_tool.entry(tool.clone()).or_default();
            mirrors.push((pointer, header));
            mirrors.truncate(MAX_PER_TOOL);
        }
    }

    pub fn headers(&self, tool: &ToolName, arguments: &Canonical) -> HeaderMap {
        let header = |(pointer, name): &(Pointer, HeaderName)| {
            let value = arguments.get(pointer)?;
            let text = match value.as_bytes().first()? {
                b'"' => encode(serde_json::from_slice(value.as_bytes()).ok()?),
                b'n' | b'[' | b'{' => return None,
                _ => value.to_string(),
            };
            Some((name.clone(), HeaderValue::try_from(text).ok()?))
        };
        self.by_tool.get(tool).into_iter().flatten().filter_map(header).collect()
    }
}

/// Text that a header would not keep as it is goes in base64, as does text that looks as if it had.
fn encode(text: String) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    if is_plain && !text.starts_with("=?base64?") {
        text
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text))
    }
}
