//! Runs a container's command as kubelet would, but as a plain process.
//!
//! Each has a loopback address of its own, and a mount namespace with its volumes and the cluster's names.

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use super::{Manifest, items, text};
use crate::{
    deploy::installation::{is_serving, project},
    harness::{Process, quittance, until},
};

const ENTER: &str = r#"mount --bind "$0/run" /run && for file in "$0"/../etc/*; do
    mount --bind "$file" "/etc/${file##*/}" || exit; done && exec "$@""#;
const HOSTS_BYTES: usize = 4000;

pub struct Kubelet {
    pub objects: Manifest,
    folder: TempDir,
    network: [u8; 2],
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    pods_made: u8,
    names: BTreeMap<Ipv4Addr, String>,
    /// Each folder where a volume appears, and that volume.
    mounts: Vec<(PathBuf, Value)>,
}

impl Kubelet {
    pub fn new(objects: Manifest) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("etc")).unwrap();
        for (name, content) in
            [("hosts", ""), ("host.conf", "multi on\n"), ("nsswitch.conf", "hosts: files\n")]
        {
            fs::write(folder.path().join("etc").join(name), content).unwrap();
        }
        Self {
            objects,
            folder,
            network: [rand::random_range(1..255), rand::random()],
            state: Mutex::default(),
        }
    }

    /// Makes `ip` an address of `name`, or of nothing.
    pub fn name(&self, ip: Ipv4Addr, name: Option<&str>) {
        let names = &mut self.state.lock().unwrap().names;
        names.remove(&ip);
        names.extend(name.map(|name| (ip, name.into())));
        let hosts: String = names.iter().map(|(ip, name)| format!("{ip} {name}\n")).collect();
        // In place and at one length, since the file is mounted and is being read.
        let file = fs::File::options().write(true).open(self.folder.path().join("etc/hosts")).unwrap();
        file.write_all_at(format!("{hosts:\n<HOSTS_BYTES$}").as_bytes(), 0).unwrap();
    }

    /// Gives the running pods what the Secrets now hold.
    pub fn sync_volumes(&self) {
        for (mount, volume) in &self.state.lock().unwrap().mounts {
            project(mount, self.files(volume));
        }
    }

    fn files(&self, volume: &Value) -> BTreeMap<String, Vec<u8>> {
        match volume.get("secret") {
            Some(secret) => self.secret(text(&secret["secretName"])),
            None => {
                let data =
                    self.objects.get("ConfigMap", text(&volume["configMap"]["name"]))["data"].as_object();
                data.unwrap().iter().map(|(name, content)| (name.clone(), text(content).into())).collect()
            }
        }
    }

    fn secret(&self, name: &str) -> BTreeMap<String, Vec<u8>> {
        let data = self.objects.get("Secret", name)["data"].as_object().unwrap();
        data.iter()
            .map(|(name, content)| (name.clone(), BASE64_STANDARD.decode(text(content)).unwrap()))
            .collect()
    }

    /// The command of `container`, which is in the pod `spec`, and its address.
    pub fn command(&self, spec: &Value, container: &Value) -> (Command, Ipv4Addr) {
        let mut state = self.state.lock().unwrap();
        state.pods_made += 1;
        let ip = Ipv4Addr::new(127, self.network[0], self.network[1], state.pods_made);
        let root = self.folder.path().join(ip.to_string());
        fs::create_dir_all(root.join("run")).unwrap();
        for mount in items(&container["volumeMounts"]) {
            let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
            let folder = root.join("run").join(text(&mount["mountPath"]).strip_prefix("/run/").unwrap());
            project(&folder, self.files(volume));
            state.mounts.push((folder, volume.clone()));
        }

        let image = Path::new(quittance().get_program()).parent().unwrap().display().to_string();
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", ENTER]).arg(&root).current_dir(&root);
        command.args(items(&container["command"]).chain(items(&container["args"])).map(text));
        command
            .env_clear()
            .env("PATH", format!("{image}:/usr/bin:/bin"))
            .envs(self.environment(container, ip));
        (command, ip)
    }

    fn environment(&self, container: &Value, ip: Ipv4Addr) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"];
            let value = if let Some(key) = source.get("secretKeyRef") {
                String::from_utf8(self.secret(text(&key["name"]))[text(&key["key"])].clone()).unwrap()
            } else if source["fieldRef"]["fieldPath"] == "status.podIP" {
                ip.to_string()
            } else {
                let expand = |value: String, (name, earlier): &(String, String)| {
                    value.replace(&format!("$({name})"), earlier)
                };
                variables.iter().fold(text(&variable["value"]).into(), expand)
            };
            variables.push((text(&variable["name"]).into(), value));
        }
        variables
    }

    /// Starts a pod of a Deployment, and waits until its probes pass.
    pub async fn start(&self, template: &Value) -> Pod {
        let container = template["spec"]["containers"][0].clone();
        let (mut command, ip) = self.command(&template["spec"], &container);
        let log = self.folder.path().join(format!("{ip}.log"));
        let mut pod = Pod { process: Process::spawn(&mut command, &log), ip, container, log };
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            until(probe, async || {
                assert!(pod.process.exit_status().is_none(), "the pod exited");
                pod.probe(probe).await == Some(true)
            })
            .await;
        }
        pod
    }
}

pub struct Pod {
    pub process: Process,
    pub ip: Ipv4Addr,
    container: Value,
    log: PathBuf,
}

impl Pod {
    pub async fn probe(&self, kind: &str) -> Option<bool> {
        let probe = &self.container[kind]["grpc"];
        is_serving(self.at(&probe["port"]), probe["service"].as_str().unwrap_or_default()).await
    }

    pub fn port(&self, name: &str) -> SocketAddr {
        self.at(&items(&self.container["ports"]).find(|port| port["name"] == name).unwrap()["containerPort"])
    }

    fn at(&self, port: &Value) -> SocketAddr {
        (self.ip, port.as_u64().unwrap().try_into().unwrap()).into()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(5).collect();
            eprintln!("--- {} at {}, last line first\n{}", self.container["name"], self.ip, last.join("\n"));
        }
    }
}

/// A Secret, as the API server would store it.
pub fn secret<'a>(name: &str, files: impl IntoIterator<Item = (&'a str, String)>) -> Value {
    let data: BTreeMap<_, _> =
        files.into_iter().map(|(key, content)| (key, BASE64_STANDARD.encode(content))).collect();
    serde_json::json!({"kind": "Secret", "metadata": {"name": name}, "data": data})
}
