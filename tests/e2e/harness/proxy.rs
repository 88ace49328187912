//! A TCP proxy that stands for a network with faults.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::port::listen;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Every connection is closed, new ones too.
    Cut,
    /// Nothing passes, and what was sent arrives late if the link comes up.
    Stalled,
    /// Requests arrive and replies vanish. A connection that lost bytes closes when the link changes.
    DroppingReplies,
}

pub struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
    connections: Arc<Mutex<JoinSet<io::Result<()>>>>,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub fn to(target: SocketAddr) -> Self {
        let (listener, address) = listen();
        let (link, watched) = watch::channel(Link::Up);
        let connections = Arc::new(Mutex::new(JoinSet::new()));
        let relays = connections.clone();
        let listener = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                relays.lock().unwrap().spawn(relay(client, target, watched.clone()));
            }
        });
        Self { address, link, connections, _listener: AbortOnDropHandle::new(listener) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// Closes the connections that are open now, and lets new ones through.
    pub fn reset(&self) {
        self.connections.lock().unwrap().abort_all();
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr, link: watch::Receiver<Link>) -> io::Result<()> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        biased;
        () = when(&link, |link| link == Link::Cut) => Ok(()),
        ended = forward(from_client, to_server, &link, false) => ended,
        ended = forward(from_server, to_client, &link, true) => ended,
    }
}

async fn forward(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: &watch::Receiver<Link>,
    carries_replies: bool,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from.read(&mut buffer).await?;
        when(link, |link| link != Link::Stalled).await;
        if count == 0 {
            return Ok(());
        }
        if carries_replies && *link.borrow() == Link::DroppingReplies {
            when(link, |link| link != Link::DroppingReplies).await;
            return Ok(());
        }
        to.write_all(&buffer[..count]).await?;
    }
}

/// Returns once the link meets `condition`, or the proxy is gone.
async fn when(link: &watch::Receiver<Link>, condition: impl Fn(Link) -> bool) {
    let _ = link.clone().wait_for(|link| condition(*link)).await;
}
