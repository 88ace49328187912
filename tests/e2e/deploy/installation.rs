//! A folder that `quittance init` made, and `quittance up` on it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::harness::{Ports, Process, Ran, quittance, run, until};

pub struct Installation {
    server: Option<Process>,
    /// The four services', the one for health checks, and one to spare.
    pub ports: Ports,
    folder: TempDir,
}

impl Installation {
    /// Its data folder is `quittance-data`, where commands look by default.
    pub async fn init(options: &str) -> Self {
        let it = Self { server: None, ports: Ports::reserve(6), folder: tempfile::tempdir().unwrap() };
        it.cli(&format!("init {options}")).await.succeeds();
        it
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, in_data: &str) -> PathBuf {
        self.folder().join("quittance-data").join(in_data)
    }

    pub fn read(&self, in_data: &str) -> String {
        fs::read_to_string(self.path(in_data)).unwrap()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = quittance();
        command.args(line.split_whitespace()).current_dir(self.folder());
        command
    }

    pub async fn cli(&self, line: &str) -> Ran {
        run(self.command(line)).await
    }

    /// Starts `up` with `variables`, and waits until it answers health checks.
    pub async fn start(&mut self, variables: &[(&str, &str)]) {
        let port = |index: usize| self.ports.address(index).port().to_string();
        let mut config: toml::Table = self.read("client.toml").parse().unwrap();
        for (index, service) in ["admission", "payments", "verification"].into_iter().enumerate() {
            config[service] = format!("https://127.0.0.1:{}", port(index)).into();
        }
        fs::write(self.path("client.toml"), config.to_string()).unwrap();

        let mut up = self.command("up");
        up.env("QUITTANCE_PORT", port(0)).env("QUITTANCE_HEALTH_PORT", port(4)).envs(variables.to_vec());
        let mut server = Process::spawn(&mut up, &self.folder().join("log"));
        until("the server is ready", async || {
            assert!(server.exit_status().is_none(), "the server exited:\n{}", self.log());
            is_serving(self.ports.address(4), "").await == Some(true)
        })
        .await;
        self.server = Some(server);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder().join("log")).unwrap()
    }

    /// Writes a copy of `client.toml` that has no token and shows the certificate in `certificates`.
    /// Returns the option that names it.
    pub fn config_showing(&self, certificates: &Path) -> String {
        let mut config: toml::Table = self.read("client.toml").parse().unwrap();
        config.remove("token");
        for (key, file) in [("certificate", "tls.crt"), ("key", "tls.key")] {
            let path = self.folder().join(certificates).join(file).display().to_string();
            config["tls"].as_table_mut().unwrap().insert(key.into(), path.into());
        }
        let path = self.path(&format!("client-{:x}.toml", rand::random::<u32>()));
        fs::write(&path, config.to_string()).unwrap();
        format!("--config {}", path.display())
    }

    /// Runs a command until it exits with `code`, as it will once the services have reloaded a file.
    pub async fn until_exits(&self, line: &str, code: i32) -> Ran {
        let ran = async || Some(self.cli(line).await).filter(|ran| ran.code == Some(code));
        crate::harness::eventually(&format!("`{line}` exits {code}"), ran).await
    }
}

/// A gRPC probe as kubelet makes it, with no TLS.
pub async fn is_serving(address: std::net::SocketAddr, service: &str) -> Option<bool> {
    use tonic_health::pb::{
        HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
    };

    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{address}")).unwrap();
    let channel = endpoint.timeout(std::time::Duration::from_secs(2)).connect().await.ok()?;
    let answer =
        HealthClient::new(channel).check(HealthCheckRequest { service: service.into() }).await.ok()?;
    Some(answer.get_ref().status() == ServingStatus::Serving)
}

/// Puts `files` at `mount` as kubelet does: in a new folder, behind a link that is swapped in one step.
pub fn project(mount: &Path, files: impl IntoIterator<Item = (String, Vec<u8>)>) {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let version = format!("..{:x}", rand::random::<u32>());
    fs::create_dir_all(mount.join(&version)).unwrap();
    for (name, content) in files {
        let path = mount.join(&version).join(&name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o440)).unwrap();
        if !mount.join(&name).is_symlink() {
            symlink(Path::new("..data").join(&name), mount.join(name)).unwrap();
        }
    }
    symlink(version, mount.join("..next")).unwrap();
    fs::rename(mount.join("..next"), mount.join("..data")).unwrap();
}

/// The three files of a certificate's folder.
pub fn files_of(certificates: &Path) -> [(String, Vec<u8>); 3] {
    ["tls.crt", "tls.key", "ca.crt"].map(|name| (name.into(), fs::read(certificates.join(name)).unwrap()))
}

#[track_caller]
pub fn assert_says(ran: &Ran, words: &str) {
    assert!(ran.stderr.contains(words) || ran.stdout.contains(words), "no {words:?} in {ran:#?}");
}
