//! RPCs as the descriptors give them, called with no generated client.

use std::time::Duration;

use bytes::{Buf, BufMut};
use prost_reflect::{DescriptorPool, MethodDescriptor};
use tonic::{
    Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use crate::harness::{Client, PATIENCE, Service};

/// A stream may never end, so it is read for this long.
const STREAM_PATIENCE: Duration = Duration::from_millis(200);

pub struct Rpc {
    /// Such as `AdmissionService/Invoke`.
    pub name: String,
    pub method: MethodDescriptor,
    service: Service,
}

impl Rpc {
    pub fn all() -> Vec<Self> {
        let pool = DescriptorPool::decode(quittance_proto::DESCRIPTORS).unwrap();
        let mut all = Vec::new();
        // Sellers implement the tool package.
        for api in pool.services().filter(|api| api.package_name() != "quittance.tool.v1") {
            let service = Service::ALL.into_iter().find(|it| api.package_name().contains(it.name()));
            let service = service.unwrap_or_else(|| panic!("nothing serves {}", api.full_name()));
            all.extend(api.methods().map(|method| Self {
                name: format!("{}/{}", api.name(), method.name()),
                method,
                service,
            }));
        }
        all
    }

    /// Sends one encoded message, and returns the bytes of the answers.
    pub async fn call(&self, client: &Client, message: Vec<u8>) -> Result<Vec<u8>, Status> {
        let path = format!("/{}.{}", self.method.parent_service().package_name(), self.name).parse().unwrap();
        let mut grpc = Grpc::new(client.transport(self.service));
        grpc.ready().await.unwrap();
        let mut answers =
            grpc.streaming(Request::new(tokio_stream::once(message)), path, Raw).await?.into_inner();
        let patience = if self.method.is_server_streaming() { STREAM_PATIENCE } else { PATIENCE };
        let mut bytes = Vec::new();
        while let Some(answer) =
            tokio::time::timeout(patience, answers.message()).await.unwrap_or(Ok(None))?
        {
            bytes.extend(answer);
        }
        Ok(bytes)
    }
}

struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).into()))
    }
}
