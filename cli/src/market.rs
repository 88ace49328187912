//! Sets up the made-up marketplaces of the demo and the benchmark.

use std::{io, net::Ipv4Addr};

use quittance_proto::{
    admission::v1::{RegisterSellerRequest, Seller},
    payments::v1::{CreateAccountRequest, DepositRequest},
};
use tokio::net::TcpListener;

use crate::{client::Client, request};

/// Opens an account unless it exists, and deposits `funds` in it.
pub async fn open_account(client: &Client, name: &str, currency: &str, funds: i64) -> anyhow::Result<()> {
    let mut payments = client.payments();
    payments
        .create_account(CreateAccountRequest { account_id: name.into(), currency: currency.into() })
        .await?;
    if funds > 0 {
        let request_id = request::new_id().to_string();
        payments
            .deposit(DepositRequest {
                request_id,
                account_id: name.into(),
                amount: funds,
                ..Default::default()
            })
            .await?;
    }
    Ok(())
}

pub async fn register(client: &Client, seller: Seller) -> anyhow::Result<()> {
    client.admission().register_seller(RegisterSellerRequest { seller: Some(seller), replace: true }).await?;
    Ok(())
}

/// A seller's listener on loopback, and its URL.
pub fn listen(port: u16) -> io::Result<(TcpListener, String)> {
    let listener = crate::server::listen((Ipv4Addr::LOCALHOST, port).into())?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}
