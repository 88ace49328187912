//! An installation's own certificate authority, which lives in its data folder.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use clap::Args;
use quittance_formats::{Digest, Timestamp};
use quittance_runtime::{files, now, tls::TlsFiles};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SanType,
};

/// These are the names in a Kubernetes TLS Secret, as cert-manager fills it.
pub const CA_FILE: &str = "ca.crt";
const CERTIFICATE_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";
const CA_KEY_FILE: &str = "ca.key";

const CA_LIFETIME: Duration = Duration::from_hours(3660 * 24);
/// A certificate is good at once on a machine whose clock is this far behind.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

#[derive(Args, Clone, Copy)]
pub struct Validity {
    /// How long a certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "1year", value_parser = lifetime)]
    valid_for: Duration,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    ensure!(lifetime <= CA_LIFETIME, "must be at most 10years, which is how long the authority lasts");
    Ok(lifetime)
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    pub fn create(folder: &Path) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        files::write_private(&folder.join(CA_KEY_FILE), &key.serialize_pem())?;
        files::write_private(&folder.join(CA_FILE), &own_params(&key).self_signed(&key)?.pem())?;
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let path = folder.join(CA_KEY_FILE);
        ensure!(
            path.exists(),
            "there is no {}; this needs the authority that `quittance init` makes, so check --data",
            path.display()
        );
        let pem = files::read_text(&path)?;
        let key = KeyPair::from_pem(&pem).with_context(|| format!("{} is not a key", path.display()))?;
        Ok(Self {
            issuer: Issuer::new(own_params(&key), key),
            certificate: files::read_text(&folder.join(CA_FILE))?,
        })
    }

    /// Writes into `folder` a certificate for the URI `identity`, which can also serve as any of `hosts`.
    /// Returns when it expires.
    pub fn issue(
        &self,
        folder: &Path,
        identity: &str,
        hosts: &[String],
        validity: Validity,
    ) -> anyhow::Result<Timestamp> {
        let mut params = dated(CertificateParams::new(hosts)?, validity.valid_for);
        params.subject_alt_names.push(SanType::URI(identity.try_into()?));
        params.distinguished_name.push(DnType::CommonName, identity.rsplit('/').next().unwrap_or(identity));
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.extended_key_usages.extend((!hosts.is_empty()).then_some(ExtendedKeyUsagePurpose::ServerAuth));

        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        files::create_private_dir(folder)?;
        files::write_private(&folder.join(CA_FILE), &self.certificate)?;
        files::write_private(&folder.join(KEY_FILE), &key.serialize_pem())?;
        files::write_private(&folder.join(CERTIFICATE_FILE), &certificate.pem())?;
        Ok(Timestamp::from_seconds(params.not_after.unix_timestamp()))
    }
}

/// The files that [`Authority::issue`] writes into `folder`.
pub fn files_in(folder: &Path) -> TlsFiles {
    let [certificate, key, ca] = [CERTIFICATE_FILE, KEY_FILE, CA_FILE].map(|name| Some(folder.join(name)));
    TlsFiles { certificate, key, ca }
}

/// The authority's name follows from its key, so that two can be trusted side by side.
fn own_params(key: &KeyPair) -> CertificateParams {
    let mut params = dated(CertificateParams::default(), CA_LIFETIME);
    let name = format!("Quittance authority {:.8}", Digest::of(key.public_key_raw()));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn dated(mut params: CertificateParams, lifetime: Duration) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now().seconds().unsigned_abs());
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + lifetime);
    params
}
