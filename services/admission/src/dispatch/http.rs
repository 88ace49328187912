//! Sellers that speak plain HTTP: `POST URL/TOOL`.

use reqwest::{Client, Response, StatusCode, header::CONTENT_TYPE};

use super::{Answer, Attempt, Body, NoAnswer, connections, download::Download, headers};
use crate::domain::Failure;

const COST_HEADER: &str = "quittance-cost";

pub(super) async fn call(client: Client, attempt: Attempt<'_>, max_bytes: usize) -> Result<Answer, NoAnswer> {
    let response = send(&client, &attempt, max_bytes).await?;
    if response.status() == StatusCode::ACCEPTED {
        return Err(NoAnswer::Deferred);
    }
    let mut costs =
        response.headers().get_all(COST_HEADER).iter().map(|cost| cost.to_str().ok()?.parse().ok());
    let cost = match (costs.next(), costs.next()) {
        (None, _) => None,
        (Some(Some(cost)), None) => Some(cost),
        _ => return Err(Failure::BadCost.into()),
    };
    if response.status() == StatusCode::NO_CONTENT {
        return Ok(Answer { body: Body::Nothing, cost });
    }
    let text = Download::new(response, &attempt.meter, max_bytes)?.whole().await?;
    Ok(Answer { body: Body::Value(text), cost })
}

async fn send(client: &Client, attempt: &Attempt<'_>, max_bytes: usize) -> Result<Response, Failure> {
    let mut url = attempt.seller.url.clone();
    url.path_segments_mut()
        .map_err(|()| Failure::Unreachable)?
        .pop_if_empty()
        .push(attempt.operation.request.tool.as_str());
    let mut headers = headers::of_call(attempt, attempt.arguments.as_bytes(), max_bytes);
    if let Some((token, deadline)) = attempt.operation.delivery_terms() {
        headers::set(&mut headers, "quittance-delivery-token", token.to_string());
        headers::set(&mut headers, "quittance-deliver-by", deadline.to_string());
    }
    let request = client
        .post(url)
        .headers(headers)
        .header(CONTENT_TYPE, "application/json")
        .body(attempt.arguments.clone().into_bytes());
    connections::send(request).await
}
