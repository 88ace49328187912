//! The citable links.

use std::process::Command;

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::lab::*;
use crate::harness::{Plan, Service, run};

/// Markup that would show if it were ever taken for HTML.
const MARKUP: &str = "<script>document.title='ran'</script><img id=injected>";

fn link(lab: &Lab, run: &Value, rest: &str) -> String {
    format!("http://{}/verifications/{}{rest}", lab.node(Service::Verification).address(), text(&run["id"]))
}

async fn get(url: &str, headers: &[(&'static str, &str)]) -> reqwest::Response {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().get(url);
    headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).send().await.unwrap()
}

async fn run_with_markup(lab: &Lab) -> Value {
    let revision = lab
        .publish(&Folder::puppet("open").prepend("public = true").edit("'It holds.'", &format!("{MARKUP:?}")))
        .await;
    lab.submit(&revision, format!("={}", json!({ "result": "refuted", "evidence_md": MARKUP }))).await
}

#[tokio::test]
async fn a_public_run_needs_no_credential_and_its_text_stays_text() {
    let lab = Lab::planned(Plan::default().apart(), "public_url = 'https://market.example/q/'").await;
    let run = run_with_markup(&lab).await;
    assert_eq!(
        run["stage_results"][0]["log"]["url"],
        format!("https://market.example/q/verifications/{}/stages/check/log", text(&run["id"]))
    );
    assert_eq!(valid(&get(&link(&lab, &run, ""), &[]).await.text().await.unwrap()), run);
    let browser = [("accept", "text/html,*/*")];
    assert_eq!(valid(&get(&link(&lab, &run, "?format=json"), &browser).await.text().await.unwrap()), run);

    let page = get(&link(&lab, &run, ""), &browser).await;
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let page = page.text().await.unwrap();
    assert!(
        page.contains("Did not satisfy the verifier")
            && page.contains("&lt;script&gt;")
            && !page.contains("<script")
    );

    let log = get(&link(&lab, &run, "/stages/check/log"), &browser).await;
    let headers =
        ["content-type", "x-content-type-options", "cache-control"].map(|name| &log.headers()[name]);
    assert_eq!(headers, ["text/plain; charset=utf-8", "nosniff", "no-store"]);
    assert!(log.text().await.unwrap().contains(MARKUP));
    for missing in ["/stages/other/log", "/stages", "0"] {
        assert_eq!(get(&link(&lab, &run, missing), &[]).await.status(), StatusCode::NOT_FOUND);
    }
    lab.close().await;
}

#[tokio::test]
async fn other_runs_need_a_credential_and_sealed_ones_stay_sealed() {
    let lab = Lab::planned(Plan::default().apart(), "").await;
    let private = lab.submit(&lab.publish(&Folder::puppet("private")).await, VERIFIED).await;
    lab.principal("ops", &["operator"]).await;
    lab.principal_of("elsewhere", "ops", &["operator"]).await;
    let operator = format!("Bearer token-of-ops-in-{}", lab.tenant());
    for rest in ["", "/stages/check/log"] {
        let status = async |headers: &[_]| get(&link(&lab, &private, rest), headers).await.status();
        assert_eq!(status(&[]).await, StatusCode::NOT_FOUND);
        assert_eq!(status(&[("authorization", "Bearer wrong")]).await, StatusCode::UNAUTHORIZED);
        assert_eq!(
            status(&[("authorization", "Bearer token-of-ops-in-elsewhere")]).await,
            StatusCode::NOT_FOUND
        );
        assert_eq!(status(&[("authorization", &operator)]).await, StatusCode::OK);
    }

    let far = "2999-01-01T00:00:00Z";
    let revision =
        lab.publish(&Folder::puppet("sealed").prepend("public = true").sealed("check", Some(far), far)).await;
    let sealed = lab.acting_for(ALICE).submit(&revision, REFUTED).await;
    assert_eq!(valid(&get(&link(&lab, &sealed, ""), &[]).await.text().await.unwrap()), sealed);
    let page = get(&link(&lab, &sealed, ""), &[("accept", "text/html")]).await.text().await.unwrap();
    let body = page.split_once("<body>").unwrap().1;
    assert!(body.contains("Sealed") && !body.contains("refuted") && !body.contains("Did not"), "{body}");
    assert_eq!(get(&link(&lab, &sealed, "/stages/check/log"), &[]).await.status(), StatusCode::FORBIDDEN);
    lab.close().await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_browser_shows_the_page_and_runs_none_of_its_text() {
    let lab = Lab::planned(Plan::default().apart(), "").await;
    let revoked = lab.revoke(&run_with_markup(&lab).await, MARKUP).await.unwrap();
    let browse = async |rest| {
        let mut chromium = Command::new("chromium");
        chromium.args(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --no-proxy-server"
                .split(' '),
        );
        chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
        chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        chromium
            .arg(format!("--user-data-dir={}", lab.folder().join("chromium").display()))
            .arg(link(&lab, &revoked, rest));
        let dom = run(chromium).await.succeeds().stdout;
        assert!(
            dom.contains("&lt;img id=injected&gt;") && !dom.contains("<img") && !dom.contains("<script"),
            "{dom}"
        );
        dom
    };
    let page = browse("").await;
    assert!(page.contains("<h1>Revoked (was: Did not satisfy the verifier)</h1>"), "{page}");
    assert!(page.contains(&format!(r#"href="{}/stages/check/log""#, text(&revoked["id"]))));
    browse("/stages/check/log").await;
    lab.close().await;
}
