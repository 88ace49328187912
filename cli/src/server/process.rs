//! Starts a process's services, and stops them in order.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use quittance_runtime::{
    access::PrincipalsFile,
    client::Connection,
    db::Location,
    files::Reloading,
    server::{Host, Serving},
    tls::{Acceptor, Connector},
};
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use super::{Service, Settings, Signals, folder};
use crate::{client::Addresses, output::Output};

const BACKLOG: u32 = 4096;

pub(super) async fn run(
    services: &[Service],
    settings: Settings,
    tls: Option<Acceptor>,
    mut signals: Signals,
    out: Output,
) -> anyhow::Result<()> {
    let _claim = match settings.location() {
        Location::Sqlite(data) if services != [Service::Signer] => Some(folder::claim(&data, services)?),
        _ => None,
    };
    folder::prepare(&settings)?;
    let principals = Reloading::open::<PrincipalsFile>(settings.principals_file())?;
    let listen_for_probes =
        |address| listen(address).with_context(|| format!("cannot listen on {address} (`health_port`)"));
    let mut probe_listener = settings.health_address().map(listen_for_probes).transpose()?;

    let mut process = Process { settings, bound: HashMap::new() };
    let listeners = services.iter().map(|service| process.bind(*service, services));
    let listeners = listeners.collect::<anyhow::Result<Vec<_>>>()?;

    // Admission drains first, because its open calls need the other services to end.
    let (stop, stop_the_rest) = (CancellationToken::new(), CancellationToken::new());
    let mut tasks = JoinSet::new();
    for (&service, listener) in services.iter().zip(listeners) {
        let is_first = service == services[0];
        let host = Host {
            listener,
            tls: tls.clone(),
            probe_listener: probe_listener.take(),
            relayed_signer: None,
            principals: principals.clone(),
            stop: if is_first { stop.clone() } else { stop_the_rest.clone() },
            stop_notice: if is_first { process.settings.stop_notice } else { Duration::ZERO },
            shutdown: CancellationToken::new(),
        };
        let serving = process.start(service, host)?;
        let when_ended = stop_the_rest.clone().drop_guard();
        tasks.spawn(async move {
            let _when_ended = when_ended;
            serving.await.with_context(|| format!("{service} stopped"))
        });
    }

    let announced = async {
        process.announce(out).await?;
        std::future::pending().await
    };
    let mut outcome = tokio::select! {
        () = signals.next() => Ok(()),
        failed = announced => failed,
        Some(ended) = tasks.join_next() => ended?.and(Err(anyhow!("a service stopped by itself"))),
    };
    stop.cancel();
    if outcome.is_ok() {
        tracing::info!("stopping once open work is done; signal again to stop at once");
    }
    loop {
        tokio::select! {
            () = signals.next() => return outcome.and(Err(anyhow!("stopped at once; open work resumes at the next start"))),
            ended = tasks.join_next() => match ended {
                Some(ended) => outcome = outcome.and(ended?),
                None => return outcome,
            },
        }
    }
}

/// Listens with room for a burst of connections.
pub fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(super) struct Process {
    pub settings: Settings,
    /// Where this process's own services listen.
    pub bound: HashMap<Service, SocketAddr>,
}

impl Process {
    fn bind(&mut self, service: Service, services: &[Service]) -> anyhow::Result<TcpListener> {
        let address = self.settings.address_of(service, services)?;
        let listener = listen(address)
            .with_context(|| format!("{service} cannot listen on {address} (--port picks another)"))?;
        let address = listener.local_addr()?;
        tracing::info!(%service, %address, "listening");
        self.bound.insert(service, address);
        Ok(listener)
    }

    fn start(&self, service: Service, host: Host) -> anyhow::Result<Serving> {
        let location = self.settings.location();
        Ok(match service {
            Service::Admission => {
                let (settings, peers) = (self.settings.admission.clone(), self.peers()?);
                let host = Host { relayed_signer: Some(peers.signer.clone()), ..host };
                quittance_admission::serve(host, location, settings, peers)
            }
            Service::Payments => quittance_payments::serve(host, location, self.settings.stripe.clone()),
            Service::Verification => {
                let settings = self.settings.verification.clone();
                quittance_verification::serve(host, location, settings)
            }
            Service::Signer => {
                let keys = self.settings.key_file();
                ensure!(
                    keys.exists(),
                    "there is no {}; restore it from a backup, since receipts and grants verify only with it. \
                     A new installation makes one with `quittance keys rotate --create`",
                    keys.display()
                );
                quittance_signer::serve(host, keys)
            }
        })
    }

    fn peers(&self) -> anyhow::Result<quittance_admission::Peers> {
        let tls = self.settings.tls.as_ref().map(Connector::open).transpose()?;
        let token_file = self.settings.admission_token_file();
        // Its certificate is credential enough.
        let has_token = tls.is_none() || self.settings.admission_token_file.is_some() || token_file.exists();
        let connect = |service| {
            let connection = Connection::open(self.locate(service)?.urls(), tls.as_ref())?;
            if has_token { connection.with_token_in(token_file.clone()) } else { Ok(connection) }
        };
        Ok(quittance_admission::Peers {
            payments: connect(Service::Payments)?,
            verification: connect(Service::Verification)?,
            signer: connect(Service::Signer)?,
        })
    }

    /// Where to reach `service`: where the settings say, or in this process, or on its usual port.
    pub fn locate(&self, service: Service) -> anyhow::Result<Addresses> {
        if let Some(named) = self.settings.peer(service) {
            return Ok(named.clone());
        }
        let mut address = match self.bound.get(&service) {
            Some(own) => *own,
            None => self.settings.address_of(service, &[])?,
        };
        ensure!(address.port() != 0, "with port 0, the settings must give `{service}` under `[peers]`");
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let scheme = if self.settings.tls.is_some() { "https" } else { "http" };
        Ok(Addresses::One(format!("{scheme}://{address}").parse()?))
    }
}
