//! Tells the user that the services are ready, and how the command line finds them.

use std::time::{Duration, Instant};

use quittance_runtime::files;

use super::{Service, folder, process::Process};
use crate::{
    client::{Client, ClientConfig},
    output::{Output, Record},
};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);
const READINESS_INTERVAL: Duration = Duration::from_millis(20);

impl Process {
    /// Writes `client.toml` once all four services serve. That falls to admission's process, which knows
    /// where they all are. A folder from `init` has no token file, and keeps its own `client.toml`.
    pub(super) async fn announce(&self, out: Output) -> anyhow::Result<()> {
        let path = std::path::absolute(ClientConfig::path_in(&self.settings.data))?;
        let token_file = self.settings.client_token_file();
        let (has_token, is_whole) = (token_file.exists(), self.bound.len() == Service::ALL.len());
        let Some(admission) = self.bound.get(&Service::Admission) else { return Ok(()) };
        if !(has_token || is_whole && path.exists()) {
            return Ok(());
        }
        let here = std::env::current_dir().unwrap_or_default();
        let config = ClientConfig {
            token: has_token.then(|| folder::read_token(&token_file)).transpose()?,
            admission: self.locate(Service::Admission)?,
            payments: self.locate(Service::Payments)?,
            verification: self.locate(Service::Verification)?,
            signer: Some(self.locate(Service::Signer)?),
            tls: self.settings.tls.clone().map(|files| files.under(&here)),
        };
        until_serving(&config.connect(None)?).await;

        let port = admission.port();
        if has_token {
            files::write_private(&path, &toml::to_string(&config)?)?;
        } else if let Ok(kept) = ClientConfig::read(&path)
            && !kept.admission.urls().iter().any(|url| url.port_or_known_default() == Some(port))
        {
            tracing::warn!("admission listens on port {port}, so change the ports in {}", path.display());
        }
        let path = path.display().to_string();
        let advice = format!(
            "Quittance is ready. In another shell:\n  export QUITTANCE_CONFIG='{}'",
            path.replace('\'', r"'\''")
        );
        // A server does not stop for want of a reader.
        let _ = out.either(&Record::default().with("config", path), advice);
        Ok(())
    }
}

async fn until_serving(client: &Client) {
    let mut complain_at = Instant::now() + COMPLAINT_INTERVAL;
    while let Some(trouble) = client.trouble().await {
        if Instant::now() > complain_at {
            tracing::warn!("not ready yet: {trouble}");
            complain_at += COMPLAINT_INTERVAL;
        }
        tokio::time::sleep(READINESS_INTERVAL).await;
    }
}
