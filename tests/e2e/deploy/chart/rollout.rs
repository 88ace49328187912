//! The chart's own commands, environment and files, under load while every pod is replaced.

use std::{
    cell::{Cell, RefCell},
    net::Ipv4Addr,
    time::Duration,
};

use futures::future::join_all;
use quittance_proto::admission::v1::admission_service_client::AdmissionServiceClient;
use rustix::process::Signal;
use serde_json::{Value, json};
use tonic::{
    Request,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use super::{
    Manifest, NAMESPACE,
    database::{self, Database},
    items,
    pod::{Kubelet, Pod, secret},
    render, selects, text, tool,
};
use crate::{
    deploy::installation::{Installation, assert_says},
    harness::{Order, Purchase, REPORT, Ran, Reply, Seller, Service, run, until},
};

const HOSTS: &str = "--host quittance-{service}.shop.svc";
/// The pods share this machine's network, so each listens on its own address alone.
const VALUES: &str = "--set listen=$(POD_IP),secrets.databaseCa=database-ca";
const BUYERS: usize = 8;

struct Release {
    kubelet: Kubelet,
    database: Database,
    installation: Installation,
    /// The ready pods of admission, as a backend's balancer knows them.
    endpoints: RefCell<Vec<(Ipv4Addr, Channel)>>,
}

impl Release {
    async fn prepare() -> Self {
        let kubelet = Kubelet::new(Manifest(Vec::new()));
        kubelet.name(Ipv4Addr::LOCALHOST, Some(database::HOST));
        let (installation, database) = (Installation::init(HOSTS).await, Database::create().await);
        let mut release = Self { kubelet, database, installation, endpoints: RefCell::default() };
        release.apply().await;
        release
    }

    /// Applies the chart and the installation's Secrets, and has PostgreSQL change its certificate.
    async fn apply(&mut self) {
        let secrets =
            run(tool("deploy/secrets", self.installation.path("").to_str().unwrap())).await.succeeds();
        let mut objects = Manifest::parse(&(render(VALUES).await + &secrets.stdout)).await;
        let authority = self.database.certify(&self.installation.read("ca.crt")).await;
        objects.0.extend([
            secret("database-ca", [("ca.crt", authority)]),
            secret(
                "quittance-database",
                database::SERVICES.map(|service| (service, self.database.url(service))),
            ),
            secret("client", ["client.toml", "ca.crt"].map(|name| (name, self.installation.read(name)))),
        ]);
        self.kubelet.objects = objects;
        self.kubelet.sync_volumes();
    }

    async fn migrate(&self) {
        let job = &self.kubelet.objects.get("Job", "quittance-migrate")["spec"]["template"]["spec"];
        let containers =
            items(&job["containers"]).map(|container| run(self.kubelet.command(job, container).0));
        for ran in join_all(containers).await {
            ran.succeeds();
        }
        let (mut distrustful, _) = self.kubelet.command(job, &job["containers"][0]);
        distrustful.env_remove("PGSSLROOTCERT");
        assert_says(&run(distrustful).await.exits(1), "UnknownIssuer");
    }

    fn deployment(&self, service: Service) -> &Value {
        &self.kubelet.objects.get("Deployment", &format!("quittance-{}", service.name()))["spec"]
    }

    async fn add_pod(&self, service: Service) -> Pod {
        let template = &self.deployment(service)["template"];
        let pod = self.kubelet.start(template).await;
        let fronts_it = |it: &&Value| it["kind"] == "Service" && selects(&it["spec"]["selector"], template);
        let front = self.kubelet.objects.0.iter().find(fronts_it).unwrap();
        assert_eq!(
            [&front["spec"]["clusterIP"], &front["spec"]["ports"][0]["port"]],
            [&json!("None"), &json!(pod.port("grpc").port())]
        );
        let name = format!("{}.{NAMESPACE}.svc", text(&front["metadata"]["name"]));
        self.kubelet.name(pod.ip, Some(&name));
        if service == Service::Admission {
            let authority = Certificate::from_pem(self.installation.read("ca.crt"));
            let tls = ClientTlsConfig::new().ca_certificate(authority).domain_name(name);
            let endpoint = Endpoint::from_shared(format!("https://{}", pod.port("grpc"))).unwrap();
            self.endpoints.borrow_mut().push((pod.ip, endpoint.tls_config(tls).unwrap().connect_lazy()));
        }
        pod
    }

    async fn scale_up(&self, service: Service) -> Vec<Pod> {
        let replicas = self.deployment(service)["replicas"].as_u64().unwrap();
        join_all((0..replicas).map(|_| self.add_pod(service))).await
    }

    /// Its name resolves to it until it has exited, as in a slow DNS cache.
    async fn remove_pod(&self, mut pod: Pod) {
        pod.process.signal(Signal::TERM);
        until("the pod is not ready", async || pod.probe("readinessProbe").await != Some(true)).await;
        self.endpoints.borrow_mut().retain(|(ip, _)| *ip != pod.ip);
        assert!(pod.process.exited().await.success());
        self.kubelet.name(pod.ip, None);
    }

    async fn roll(&self, service: Service, old: Vec<Pod>) -> Vec<Pod> {
        let mut new = Vec::new();
        for pod in old {
            new.push(self.add_pod(service).await);
            self.remove_pod(pod).await;
        }
        new
    }

    /// Runs the command line in a pod of its own.
    async fn cli(&self, line: &str) -> Ran {
        let spec = json!({"volumes": [{"name": "client", "secret": {"secretName": "client"}}]});
        let container = json!({
            "command": ["quittance", "--json", "--config", "/run/client/client.toml"],
            "args": line.split_whitespace().collect::<Vec<_>>(),
            "volumeMounts": [{"name": "client", "mountPath": "/run/client"}],
        });
        run(self.kubelet.command(&spec, &container).0).await
    }

    async fn open_market(&self, seller: &Seller) {
        for line in [
            "account create alice --currency USD",
            "account create bob --currency USD",
            "account deposit alice 1000000000",
            &format!("seller add acme --payee bob --url {}", seller.url()),
        ] {
            self.cli(line).await.succeeds();
        }
    }

    /// One call, with no second try.
    async fn buy(&self, number: usize) {
        let channel = {
            let endpoints = self.endpoints.borrow();
            endpoints[number % endpoints.len()].1.clone()
        };
        let config: toml::Table = self.installation.read("client.toml").parse().unwrap();
        let mut request = Request::new(Order::new(number).0);
        let bearer = format!("Bearer {}", config["token"].as_str().unwrap());
        request.metadata_mut().insert("authorization", bearer.parse().unwrap());
        let purchase =
            Purchase::from(AdmissionServiceClient::new(channel).invoke(request).await.unwrap().into_inner());
        assert_eq!(purchase.output.as_deref(), Some(REPORT), "{purchase:#?}");
    }
}

/// How many items have been through the pod's queues, by its metrics.
async fn items_handled(pod: &Pod) -> usize {
    let scraper = reqwest::Client::builder().no_proxy().build().unwrap();
    let page = scraper.get(format!("http://{}/metrics", pod.port("metrics"))).send().await.unwrap();
    let page = page.text().await.unwrap();
    let counts = page.lines().filter(|line| line.starts_with("quittance_queue_items_total"));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[tokio::test]
#[ignore = "needs helm, kubectl, PostgreSQL and mount namespaces"]
async fn every_pod_is_replaced_under_load_and_no_call_fails() {
    let release = Release::prepare().await;
    release.migrate().await;
    let trespass =
        release.database.execute("SET ROLE quittance_admission; SELECT * FROM payments.write_probe").await;
    assert!(trespass.unwrap_err().to_string().contains("permission denied"));

    let pods = join_all(Service::ALL.map(|service| release.scale_up(service))).await;
    let seller = Seller::http();
    seller.answer(Reply::json(REPORT).after(Duration::from_millis(20)));
    release.open_market(&seller).await;

    let (calls, is_rolled) = (Cell::new(0), Cell::new(false));
    let load = join_all((0..BUYERS).map(|_| async {
        while !is_rolled.get() {
            release.buy(calls.replace(calls.get() + 1)).await;
        }
    }));
    let rollout = async {
        seller.called(2 * BUYERS).await;
        let pods =
            join_all(Service::ALL.into_iter().zip(pods).map(|(service, old)| release.roll(service, old)))
                .await;
        for pod in pods[..Service::Signer as usize].iter().flatten() {
            until("each new pod has had its share", async || items_handled(pod).await > BUYERS).await;
        }
        is_rolled.set(true);
        pods
    };
    let (_, _pods) = tokio::join!(load, rollout);

    assert_eq!(seller.call_count(), calls.get());
    assert_eq!(release.cli("account show bob").await.succeeds().json()["available"], 100 * calls.get());
    release.cli("audit").await.succeeds();
    let status = release.cli("status").await.succeeds().json();
    let states: Vec<_> = items(&status["replicas"]).map(|replica| &replica["state"]).collect();
    assert_eq!(states, ["serving"; 7], "two of each service, and the signer behind admission");
}

#[tokio::test]
#[ignore = "needs helm, kubectl, PostgreSQL and mount namespaces"]
async fn running_pods_follow_new_authorities_for_themselves_and_for_postgres() {
    let mut release = Release::prepare().await;
    let mut pods = join_all(Service::ALL.map(|service| release.add_pod(service))).await;
    let seller = Seller::http();
    seller.answer(Reply::json(REPORT));
    release.open_market(&seller).await;
    release.buy(1).await;

    let next = Installation::init(HOSTS).await;
    for folder in ["tls", "ca.crt"] {
        std::fs::rename(release.installation.path(folder), next.path(&format!("old-{folder}"))).unwrap();
        std::fs::rename(next.path(folder), release.installation.path(folder)).unwrap();
    }
    release.apply().await;

    // A new signer trusts only the new authority, so admission must show its new certificate.
    let old_signer = std::mem::replace(&mut pods[3], release.add_pod(Service::Signer).await);
    release.kubelet.name(old_signer.ip, None);
    drop(old_signer);
    until("every service is back", async || release.cli("status").await.code == Some(0)).await;
    release.buy(2).await;
    release.cli("audit").await.succeeds();
}
