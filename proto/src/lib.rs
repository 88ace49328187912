//! The gRPC contracts of Quittance, and conversions between their values and the formats' types.

pub mod convert;

/// Every contract, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

macro_rules! packages {
    ($($name:ident = $package:tt),+ $(,)?) => {$(
        #[allow(clippy::all, clippy::pedantic, clippy::unwrap_used, reason = "generated code")]
        pub mod $name {
            pub mod v1 {
                tonic::include_proto!($package);
            }
        }
    )+};
}

packages! {
    admission = "quittance.admission.v1",
    common = "quittance.common.v1",
    payments = "quittance.payments.v1",
    signer = "quittance.signer.v1",
    tool = "quittance.tool.v1",
    verification = "quittance.verification.v1",
}
