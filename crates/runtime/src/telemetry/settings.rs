//! The `[telemetry]` table of the settings.

use std::net::SocketAddr;

use serde::Deserialize;
use url::Url;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where Prometheus can scrape `/metrics`.
    pub metrics_listen: Option<SocketAddr>,
    /// Whether that port has the same TLS as the services.
    pub metrics_tls: bool,
    /// A collector that takes traces and metrics by OTLP over gRPC.
    pub otlp_endpoint: Option<Endpoint>,
    /// The share of calls without a `traceparent` that are traced. The others follow their caller's choice.
    pub trace_sample_ratio: Ratio,
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(pub(super) Url);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // A path such as `/v1/traces` means OTLP over HTTP, and a user name would be ignored.
        let is_bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        let url =
            text.parse().ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https") && is_bare(url));
        url.map(Self)
            .ok_or("`otlp_endpoint` must be a collector's gRPC address, such as http://collector:4317")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Ratio(f64);

impl Ratio {
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Default for Ratio {
    fn default() -> Self {
        Self(0.01)
    }
}

impl TryFrom<f64> for Ratio {
    type Error = &'static str;

    fn try_from(ratio: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&ratio).then_some(Self(ratio)).ok_or("`trace_sample_ratio` must be from 0 to 1")
    }
}
