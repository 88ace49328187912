//! The signer: holds the Ed25519 keys, signs receipts and grants, and publishes the public keys.

mod api;
pub mod keyring;
mod metrics;

use std::path::PathBuf;

use quittance_proto::signer::v1::signer_service_server::SignerServiceServer;
use quittance_runtime::server::{Host, Serving, always_healthy};

/// Serves until the host shuts down, following changes to `key_file`.
pub fn serve(host: Host, key_file: PathBuf) -> Serving {
    Box::pin(run(host, key_file))
}

async fn run(host: Host, key_file: PathBuf) -> anyhow::Result<()> {
    let api = api::Api { keyring: keyring::open(key_file)? };
    let service = SignerServiceServer::new(api).max_decoding_message_size(16 << 20);
    host.serve(service, always_healthy(), async {}).await
}
