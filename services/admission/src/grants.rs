//! Checks grant tokens against the signer's keys.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;
use quittance_formats::{
    grant::{Chain, TokenError},
    keys::{KeySet, PublicKey},
};
use tokio::{sync::Mutex, time::Instant};

use crate::{
    domain::GrantUse,
    peers::{Clients, PeerError},
};

const CACHED_TOKEN_BYTES: u64 = 32 << 20;
/// Tokens under made-up keys cannot make us ask the signer more often than this.
const KEY_REFRESH_INTERVAL: Duration = Duration::from_millis(100);
const KEY_FOLLOW_INTERVAL: Duration = Duration::from_secs(2);

/// A token whose links have all been checked.
pub struct Verified {
    pub chain: Chain,
    pub usage: GrantUse,
}

pub enum VerifyError {
    Token(TokenError),
    Keys(PeerError),
}

pub struct Verifier {
    /// A token's signatures, once good, stay good unless the issuer's key is compromised. Revocation is
    /// checked where the budget is.
    verified: Cache<String, Arc<Verified>>,
    keys: parking_lot::Mutex<Arc<KeySet>>,
    /// When the signer was last asked. Whoever holds this lock is asking.
    asked_at: Mutex<Option<Instant>>,
}

impl Default for Verifier {
    fn default() -> Self {
        let size = |token: &String, _: &_| u32::try_from(token.len()).unwrap_or(u32::MAX);
        let verified = Cache::builder().max_capacity(CACHED_TOKEN_BYTES).weigher(size).build();
        Self { verified, keys: Default::default(), asked_at: Mutex::default() }
    }
}

impl Verifier {
    pub async fn verify(&self, token: &str, peers: &Clients) -> Result<Arc<Verified>, VerifyError> {
        if let Some(verified) = self.verified.get(token) {
            let standing = self.keys.lock().check_uncompromised(verified.chain.root.issuer_key);
            standing.map_err(|error| VerifyError::Token(error.into()))?;
            return Ok(verified);
        }
        let chain = Chain::decode(token).map_err(VerifyError::Token)?;
        let keys = self.keys_for(chain.root.issuer_key, peers).await.map_err(VerifyError::Keys)?;
        chain.verify(&keys).map_err(VerifyError::Token)?;
        let verified = Arc::new(Verified { usage: GrantUse::of(&chain), chain });
        self.verified.insert(token.into(), verified.clone());
        Ok(verified)
    }

    /// Learns of keys that were marked compromised. It asks nothing until a grant has been presented.
    pub async fn follow_keys(&self, peers: &Clients) {
        loop {
            tokio::time::sleep(KEY_FOLLOW_INTERVAL).await;
            let asked_at = self.asked_at.lock().await;
            if asked_at.is_some()
                && let Ok(keys) = peers.signer.keys().await
            {
                *self.keys.lock() = Arc::new(keys);
            }
        }
    }

    /// The published keys. If `wanted` is not among them, they were fetched after this call began.
    async fn keys_for(&self, wanted: PublicKey, peers: &Clients) -> Result<Arc<KeySet>, PeerError> {
        let (known, began) = (self.keys.lock().clone(), Instant::now());
        if known.contains(wanted) {
            return Ok(known);
        }
        let mut asked_at = self.asked_at.lock().await;
        if asked_at.is_none_or(|asked_at| asked_at < began) {
            tokio::time::sleep_until(asked_at.map_or(began, |asked_at| asked_at + KEY_REFRESH_INTERVAL))
                .await;
            let asking_at = Instant::now();
            let keys = peers.signer.keys().await?;
            *self.keys.lock() = Arc::new(keys);
            *asked_at = Some(asking_at);
        }
        Ok(self.keys.lock().clone())
    }
}
