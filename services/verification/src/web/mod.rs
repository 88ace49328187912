//! The citable links: a run, as JSON or as a page, and its logs. Read-only, and sealed like the API.

mod page;

use std::sync::Arc;

use axum::extract::{Path, RawQuery, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{Extensions, HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use quittance_formats::RunId;
use quittance_runtime::access::Principals;
use quittance_runtime::files::Reloading;
use tonic::service::Routes;
use tonic::{Code, Status};

use crate::error::{Error, Result};
use crate::service::Service;
use crate::view::Viewer;

const JSON: &str = "application/json";
const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

/// Were escaping ever to fail, a browser would still run no script and load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct Site {
    service: Arc<Service>,
    principals: Reloading<Principals>,
}

pub fn pages(service: Arc<Service>, principals: Reloading<Principals>) -> Routes {
    let site = Site { service, principals };
    let router = Routes::default().into_axum_router();
    let router = router
        .route("/verifications/{id}", get(run).with_state(site.clone()))
        .route("/verifications/{id}/stages/{stage_key}/log", get(log).with_state(site))
        .route("/verifications/{id}/{*rest}", get(async || Error::not_found("such", "page")));
    router.into()
}

async fn run(
    State(site): State<Site>,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    connection: Extensions,
) -> Result<Response> {
    let (viewer, id) = site.viewer(&headers, &connection, &id).await?;
    let view = site.service.view(&viewer, id).await?;
    let document = site.service.document(&view);
    let accepts_html = headers
        .get(ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .is_some_and(|accept| accept.contains("text/html"));
    Ok(if accepts_html && query.as_deref() != Some("format=json") {
        respond(HTML, page::render(&document, view.revision.as_deref()))
    } else {
        respond(JSON, document.to_json())
    })
}

async fn log(
    State(site): State<Site>,
    Path((id, stage)): Path<(String, String)>,
    headers: HeaderMap,
    connection: Extensions,
) -> Result<Response> {
    let (viewer, id) = site.viewer(&headers, &connection, &id).await?;
    let stage = stage.parse().map_err(|_| Error::not_found("such", "stage"))?;
    let (content, _) = site.service.log(&viewer, id, &stage).await?;
    Ok(respond(TEXT, content))
}

impl Site {
    /// With no credential, a private run and one that does not exist look the same.
    async fn viewer(
        &self,
        headers: &HeaderMap,
        connection: &Extensions,
        id: &str,
    ) -> Result<(Viewer, RunId)> {
        let id = id.parse().map_err(|_| Error::not_found("such", "run"))?;
        let caller = self.principals.current().authenticate(headers, connection);
        // A certificate that is no principal's, such as an ingress's, counts as no credential.
        if caller.is_ok() || headers.contains_key(header::AUTHORIZATION) {
            return Ok((Viewer::of(&caller?)?, id));
        }
        let tenant = self.service.store.publisher_of(id).await?;
        Ok((Viewer::anonymous(tenant.ok_or_else(|| Error::not_found("public run", id))?), id))
    }
}

/// Nothing may be cached, since a run can be revoked and a log redacted.
fn respond(content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, body).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = Status::from(self);
        let code = match status.code() {
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (code, respond(TEXT, format!("{}\n", status.message()))).into_response()
    }
}
