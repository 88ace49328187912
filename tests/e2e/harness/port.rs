//! Loopback ports that stay a test's own while its servers stop and start.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

/// Below the range that the system hands out by itself.
const RANGE: std::ops::Range<u16> = 12_000..30_000;

/// Consecutive TCP ports. The UDP port of each number is held as a lock against other tests.
pub struct Ports(Vec<UdpSocket>);

impl Ports {
    pub fn reserve(count: u16) -> Self {
        let claim = |port| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            // A socket that listened could linger in a child that another test is forking just now.
            let probe = tokio::net::TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).ok()?;
            probe.bind(lock.local_addr().ok()?).ok().map(|()| lock)
        };
        let starts = std::iter::repeat_with(|| rand::random_range(RANGE));
        let mut runs = starts.take(100).map(|first| (first..first + count).map(claim).collect());
        Self(runs.find_map(|run: Option<_>| run).expect("some ports are free"))
    }

    pub fn address(&self, index: usize) -> SocketAddr {
        self.0[index].local_addr().unwrap()
    }
}

/// A listener on any free loopback port.
pub(super) fn listen() -> (tokio::net::TcpListener, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket.listen(4096).unwrap(), address)
}
