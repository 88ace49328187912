//! The gRPC contracts of Quittance.
