//! No free look: a verifier that copies what it refuses shows its author nothing.

use quittance_proto::{
    admission::v1::{GetOperationRequest, ListOperationsRequest},
    verification::v1::{GetSubmissionRequest, ListRunsRequest, ListSubmissionsRequest},
};
use serde_json::Value;
use tonic::Code;

use crate::{
    harness::{Client, Market, Order, Plan, Service, refusal},
    verification::lab::{Folder, sandbox, text, valid},
};

/// Outputs, each with the part that the puppet copies: to its log and evidence; to its score; and to
/// its log, evidence files and exit code.
pub const TELLING: [(&str, &str); 3] = [
    (r#"{"evidence_md":"SECRET","result":"refuted"}"#, "SECRET"),
    (r#"{"result":"verified","score":0.3141592}"#, "3141592"),
    (r#""SECRET""#, "SECRET"),
];

impl Client {
    /// Asks verification all that there is to ask about `run`, and expects no trace of `secret`.
    pub async fn assert_blind_to(&self, run: &Value, secret: &str) {
        let (run, submission_id) = (self.again(run).await, text(&run["submission_id"]));
        let told = [&run["score"], &run["finished_at"], &run["stage_results"][0]["log"]];
        let measured = ["exit_code", "duration_ms", "evidence_hash"].map(|name| &sandbox(&run)[name]);
        assert!(told.iter().chain(&measured).all(|value| value.is_null()), "{run:#}");

        refusal(self.log(&run, "check").await, Code::PermissionDenied);
        refusal(self.artifact(&run).await, Code::PermissionDenied);
        let submission =
            self.verification().get_submission(GetSubmissionRequest { submission_id }).await.unwrap();
        let listed = self.verification().list_submissions(ListSubmissionsRequest::default()).await.unwrap();
        let answers =
            format!("{:?}", (submission.get_ref(), listed.get_ref(), self.runs(Default::default()).await));
        assert!(!answers.contains(secret), "{answers}");
        for (min_score, max_score) in [(Some(0.0), None), (None, Some(1.0))] {
            let scored = self.runs(ListRunsRequest { min_score, max_score, ..Default::default() }).await;
            assert!(scored.iter().all(|each| each["id"] != run["id"]));
        }
    }
}

#[tokio::test]
async fn the_buyer_sees_nothing_that_its_own_verifier_copied_until_it_pays() {
    let market = Market::planned(Plan::default().apart()).await;
    let folder = |slug| Folder::puppet(slug).scored_by("check").prepend("public = true");
    let page = async |run: &Value, rest: &str, token: Option<&str>, accept: &str| {
        let url = format!(
            "http://{}/verifications/{}{rest}",
            market.node(Service::Verification).address(),
            text(&run["id"])
        );
        let request =
            reqwest::Client::builder().no_proxy().build().unwrap().get(url).header("accept", accept);
        let answer = token
            .into_iter()
            .fold(request, |request, token| request.bearer_auth(token))
            .send()
            .await
            .unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    };

    // The operator goes first, because it may read what others bought, and the secrets are the same.
    for (name, roles) in
        [("operator", &["backend", "author", "operator"][..]), ("author", &["backend", "author"])]
    {
        let (buyer, token) =
            (market.principal(name, roles).await, format!("token-of-{name}-in-{}", market.tenant()));
        let revision = buyer.publish(&folder(name)).await;
        for (index, (output, secret)) in TELLING.into_iter().enumerate() {
            market.seller.answer(crate::harness::Reply::json(output));
            let purchase = buyer.buy(Order::new(format!("{name}-{index}")).scoring(&revision, 0.9)).await;
            let run = market.deciding_run(&purchase).await;
            assert!(String::from_utf8(market.log(&run, "check").await.unwrap()).unwrap().contains(secret));

            buyer.assert_blind_to(&run, secret).await;
            let request = GetOperationRequest { operation_id: purchase.id().into() };
            let shown = buyer.admission().get_operation(request).await.unwrap();
            let listed = buyer.admission().list_operations(ListOperationsRequest::default()).await.unwrap();
            assert!(!format!("{:?}", (&purchase, shown.get_ref(), listed.get_ref())).contains(secret));
            refusal(buyer.output(purchase.id()).await, Code::FailedPrecondition);

            assert_eq!(valid(&page(&run, "", Some(&token), "*/*").await.1), buyer.again(&run).await);
            let (status, html) = page(&run, "", Some(&token), "text/html").await;
            assert!(status == 200 && !html.contains(secret) && !html.contains("Exit code"), "{html}");
            assert_eq!(page(&run, "/stages/check/log", Some(&token), "*/*").await.0, 403);
            for rest in ["", "/stages/check/log"] {
                assert_eq!(page(&run, rest, None, "*/*").await.0, 404);
            }
        }
    }

    let revision = market.publish(&folder("paid")).await;
    let paid = market.deliver(TELLING[1].0, Order::new("paid").scoring(&revision, 0.3)).await;
    let run = market.deciding_run(&paid).await;
    assert_eq!(
        (&run["score"], market.log(&run, "check").await.unwrap()),
        (&0.3141592.into(), TELLING[1].0.into())
    );
}
