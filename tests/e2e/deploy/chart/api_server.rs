//! A real API server judges the chart. No pod runs: there is no kubelet.

use std::{fs, process::Command};

use serde_json::json;

use super::{Manifest, NAMESPACE, render, tool};
use crate::{
    deploy::installation::{Installation, assert_says},
    harness::{Process, Ran, run, run_with_input, until},
};

struct ApiServer {
    _processes: [Process; 2],
    /// It lends the server its certificate, its ports and its folder.
    home: Installation,
}

impl ApiServer {
    async fn start() -> Self {
        let home = Installation::init("").await;
        let [etcd, peer, api] = [0, 1, 2].map(|index| home.ports.address(index));
        let spawn = |program: &str, arguments: String| {
            let mut command = Command::new(program);
            command.args(arguments.split_whitespace()).current_dir(home.path(""));
            Process::spawn(&mut command, &home.folder().join("log"))
        };
        let token = format!("{:x}", rand::random::<u128>());
        fs::write(home.path("tokens.csv"), format!("{token},admin,1,system:masters")).unwrap();
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("https://{api}"), "certificate-authority": "ca.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        });
        quittance_runtime::files::write_private(&home.path("kubeconfig"), &kubeconfig.to_string()).unwrap();

        let etcd_options = format!(
            "--listen-client-urls http://{etcd} --advertise-client-urls http://{etcd} --listen-peer-urls http://{peer} \
             --initial-advertise-peer-urls http://{peer} --initial-cluster default=http://{peer}"
        );
        let api_options = format!(
            "--etcd-servers http://{etcd} --bind-address 127.0.0.1 --secure-port {} --advertise-address 127.0.0.1 \
             --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 --token-auth-file tokens.csv \
             --tls-cert-file tls/signer/tls.crt --tls-private-key-file tls/signer/tls.key \
             --service-account-issuer test --service-account-key-file ca.crt --service-account-signing-key-file ca.key",
            api.port()
        );
        let server =
            Self { _processes: [spawn("etcd", etcd_options), spawn("kube-apiserver", api_options)], home };
        until("the API server is ready", async || {
            server.ask("kubectl get --raw /readyz", "").await.code == Some(0)
        })
        .await;
        server
    }

    async fn ask(&self, line: &str, input: &str) -> Ran {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = tool(program, arguments);
        command.env("KUBECONFIG", self.home.path("kubeconfig")).env("KUBECACHEDIR", self.home.path("cache"));
        run_with_input(command, input).await
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.home.log().lines().rev().take(10).for_each(|line| eprintln!("{line}"));
        }
    }
}

#[tokio::test]
#[ignore = "needs helm, kubectl, kube-apiserver and etcd"]
async fn a_namespace_that_enforces_the_restricted_level_accepts_the_chart() {
    const CREATE: &str =
        "kubectl create --validate=strict --warnings-as-errors --dry-run=server --filename -";
    let server = ApiServer::start().await;
    let level = "pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted";
    for line in
        ["create namespace shop", &format!("label namespace shop {level}"), "create serviceaccount default"]
    {
        server.ask(&format!("kubectl {line}"), "").await.succeeds();
    }

    let every_option = "--set secrets.databaseCa=ca,telemetry.otlpEndpoint=http://collector:4317,listen=::,podAnnotations.a=b";
    for options in ["", every_option, "--set telemetry.metricsPort=0,networkPolicy.enabled=false"] {
        let yaml = render(options).await;
        server.ask(CREATE, &yaml).await.succeeds();
        // The level is enforced on pods alone, and no controller runs here to make them.
        let chart = Manifest::parse(&yaml).await;
        assert_eq!(chart.templates().count(), 5);
        for (name, template) in chart.templates() {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": template["spec"]});
            server.ask(CREATE, &pod.to_string()).await.succeeds();
            if options.is_empty() {
                pod["spec"]["securityContext"] = json!({});
                assert_says(&server.ask(CREATE, &pod.to_string()).await.exits(1), "violates PodSecurity");
            }
        }
    }

    let secrets = run(tool("deploy/secrets", server.home.path("").to_str().unwrap())).await.succeeds().stdout;
    server.ask("kubectl apply --server-side --filename -", &secrets).await.succeeds();
    // Its hook would wait for a Job that nothing runs.
    for options in ["", every_option] {
        server
            .ask(&format!("helm upgrade --install quittance deploy/chart --no-hooks {options}"), "")
            .await
            .succeeds();
    }
}
