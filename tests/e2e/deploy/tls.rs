//! TLS on every listener, client certificates, and their replacement while the services run.

use std::{fs, path::Path};

use quittance_formats::RunId;
use reqwest::StatusCode;

use super::installation::{Installation, assert_says, files_of, is_serving, project};
use crate::harness::{Process, REPORT, Reply, Seller, digest_of, run, until};

const CALL: &str = "call acme report --payer alice --price 100 --json --digest";

impl Installation {
    /// Returns the seller, and the command that buys from it.
    pub async fn open_market(&self) -> (Seller, String) {
        let seller = Seller::http();
        seller.answer(Reply::json(REPORT));
        self.until_exits("status", 0).await;
        for line in [
            "account create alice --currency USD",
            "account create bob --currency USD",
            "account deposit alice 1000",
            &format!("seller add acme --payee bob --url {}", seller.url()),
        ] {
            self.cli(line).await.succeeds();
        }
        (seller, format!("{CALL} {}", digest_of(REPORT)))
    }

    fn browser(&self) -> reqwest::ClientBuilder {
        let authority = reqwest::Certificate::from_pem(self.read("ca.crt").as_bytes()).unwrap();
        reqwest::Client::builder().no_proxy().tls_certs_only([authority])
    }

    async fn page(&self, run: &str, certificates: Option<&str>) -> StatusCode {
        let mut browser = self.browser().http1_only();
        if let Some(folder) = certificates {
            let [(_, certificate), (_, key), _] = files_of(&self.folder().join(folder));
            browser = browser.identity(reqwest::Identity::from_pem(&[certificate, key].concat()).unwrap());
        }
        let url = format!("https://{}/verifications/{run}", self.ports.address(2));
        browser.build().unwrap().get(url).send().await.unwrap().status()
    }
}

#[tokio::test]
async fn a_new_installation_makes_a_paid_call_and_speaks_only_tls() {
    let mut it = Installation::init("").await;
    let metrics = it.ports.address(5).to_string();
    it.start(&[
        ("QUITTANCE_TELEMETRY__METRICS_LISTEN", &metrics),
        ("QUITTANCE_TELEMETRY__METRICS_TLS", "true"),
    ])
    .await;
    let (_seller, call) = it.open_market().await;
    assert_eq!(it.cli(&call).await.succeeds().json()["charged"], 100);
    it.cli("audit").await.succeeds();

    let status = it.cli("status --json").await.succeeds().json();
    let versions: Vec<_> = status["replicas"].as_array().unwrap().iter().map(|it| &it["version"]).collect();
    assert_eq!(versions, [env!("CARGO_PKG_VERSION"); 4]);

    let scrape = |scheme| it.browser().build().unwrap().get(format!("{scheme}://{metrics}/metrics")).send();
    assert!(scrape("https").await.unwrap().text().await.unwrap().contains("quittance_healthy"));
    assert!(scrape("http").await.is_err());

    for service in 0..4 {
        assert_eq!(is_serving(it.ports.address(service), "").await, None);
    }
    assert_eq!(is_serving(it.ports.address(4), "liveness").await, Some(true));
    let probe_port = crate::harness::Client::new([it.ports.address(4); 4], "none");
    let answer = probe_port.admission().get_status(quittance_proto::admission::v1::GetStatusRequest {}).await;
    assert_eq!(answer.unwrap_err().code(), tonic::Code::Unimplemented);
}

#[tokio::test]
async fn a_client_refuses_a_server_of_another_authority_or_name() {
    let (mut it, other) = (Installation::init("").await, Installation::init("").await);
    it.start(&[]).await;
    it.until_exits("status", 0).await;
    let trusted = it.read("ca.crt");
    fs::write(it.path("ca.crt"), other.read("ca.crt")).unwrap();
    assert_says(&it.cli("status").await.exits(1), "UnknownIssuer");

    fs::write(it.path("ca.crt"), trusted).unwrap();
    let misnamed = format!("127.0.0.2:{}", it.ports.address(1).port());
    let _signer =
        Process::spawn(&mut it.command(&format!("serve signer --listen {misnamed}")), &it.path("log"));
    let config = it.read("client.toml").replace(&it.ports.address(1).to_string(), &misnamed);
    fs::write(it.path("client.toml"), config).unwrap();
    until("the name is refused", async || {
        it.cli("status").await.exits(1).stdout.contains("not valid for name")
    })
    .await;
}

#[tokio::test]
async fn a_client_certificate_is_its_principal_until_that_is_removed() {
    let mut it = Installation::init("").await;
    it.cli("principal add shop --role backend").await.succeeds();
    it.cli("principal certify shop --out shop").await.succeeds();
    it.start(&[]).await;
    let (_seller, call) = it.open_market().await;
    let shop = it.config_showing(Path::new("shop"));
    let run =
        it.cli(&format!("{call} {shop}")).await.succeeds().json()["run_id"].as_str().unwrap().to_owned();
    assert_says(&it.cli(&format!("pause {shop}")).await.exits(1), "the principal `shop` lacks");

    assert_eq!(it.page(&run, Some("shop")).await, StatusCode::OK);
    assert_eq!(it.page(&RunId::generate().to_string(), Some("shop")).await, StatusCode::NOT_FOUND);
    assert_eq!(it.page(&run, None).await, StatusCode::NOT_FOUND);

    // Another service's certificate is good, and is nobody's.
    let payments = it.config_showing(&it.path("tls/payments"));
    assert_says(&it.cli(&format!("account list {payments}")).await.exits(1), "UNKNOWN_CREDENTIAL");

    it.cli("principal remove shop").await.succeeds();
    it.cli("principal add shop --role backend").await.succeeds();
    assert_says(&it.until_exits(&format!("account list {shop}"), 1).await, "UNKNOWN_CREDENTIAL");
}

#[tokio::test]
async fn a_required_certificate_must_be_current_and_from_our_authority() {
    let (mut it, other) = (Installation::init("").await, Installation::init("").await);
    it.cli("principal certify owner --out good").await.succeeds();
    it.cli("principal certify owner --out expired --valid-for 0s").await.succeeds();
    it.start(&[("QUITTANCE_REQUIRE_CLIENT_CERTIFICATE", "true")]).await;
    it.until_exits(&format!("status {}", it.config_showing(Path::new("good"))), 0).await;

    // The server's log is the one place that is sure to name the cause.
    let refusals = [
        (String::new(), "no certificates"),
        (it.config_showing(&other.path("tls/admission")), "UnknownIssuer"),
        (it.config_showing(Path::new("expired")), "expired"),
    ];
    for (config, cause) in refusals {
        assert_says(
            &it.until_exits(&format!("account list {config}"), 1).await,
            "no answer from the service",
        );
        until(cause, async || it.log().contains(cause)).await;
    }
}

#[tokio::test]
async fn certificates_are_replaced_under_running_services() {
    let (mut it, next) = (Installation::init("").await, Installation::init("").await);
    let mount = it.path("mount");
    project(&mount, files_of(&it.path("tls/admission")));
    fs::write(
        it.path("quittance.toml"),
        "[tls]\ncertificate='mount/tls.crt'\nkey='mount/tls.key'\nca='mount/ca.crt'",
    )
    .unwrap();
    it.start(&[]).await;

    let mut mismatched = files_of(&next.path("tls/admission"));
    mismatched[1].1 = it.read("tls/admission/tls.key").into();
    project(&mount, mismatched);
    until("the mismatch is logged", async || it.log().contains("keeping the last good version")).await;
    it.until_exits("account list", 0).await;

    // Admission has yet to connect to the others, so the call shows that it has the new files as a client too.
    project(&mount, files_of(&next.path("tls/admission")));
    it.until_exits("account list", 1).await;
    fs::write(it.path("ca.crt"), next.read("ca.crt")).unwrap();
    let (_seller, call) = it.open_market().await;
    it.cli(&call).await.succeeds();
}

#[tokio::test]
async fn init_never_replaces_a_key() {
    let it = Installation::init("--host {service}.example.com").await;
    assert!(it.read("client.toml").contains("https://payments.example.com:7401"));
    let kept = || ["signing-keys.toml", "ca.key", "principals.toml"].map(|name| it.read(name));
    let (before, certificate) = (kept(), it.read("tls/signer/tls.crt"));

    assert_says(&it.cli("init").await.exits(1), "never replaces a key");
    assert_says(&it.cli("init --renew").await.exits(1), "admission.example.com");
    assert_eq!(it.read("tls/signer/tls.crt"), certificate);
    it.cli("init --renew --host {service}.example.com").await.succeeds();
    assert_ne!(it.read("tls/signer/tls.crt"), certificate);
    assert_eq!(kept(), before);

    fs::remove_file(it.path("signing-keys.toml")).unwrap();
    assert_says(&it.cli("serve signer --port 0").await.exits(1), "signing-keys.toml");
    assert!(!it.path("signing-keys.toml").exists());
}

#[tokio::test]
async fn a_wrong_tls_file_stops_the_start_and_is_named() {
    let it = Installation::init("").await;
    for (key, file, cause) in [
        ("CERTIFICATE", "missing.crt", "cannot read quittance-data/missing.crt"),
        ("CERTIFICATE", "ca.key", "ca.key has no PEM certificate"),
        ("KEY", "ca.crt", "ca.crt has no unencrypted PEM private key"),
        ("KEY", "tls/signer/tls.key", "KeyMismatch"),
        ("CA", "client.toml", "client.toml has no PEM certificate"),
    ] {
        let mut up = it.command("up --port 0");
        up.env(format!("QUITTANCE_TLS__{key}"), file);
        assert_says(&run(up).await.exits(1), cause);
    }
}
