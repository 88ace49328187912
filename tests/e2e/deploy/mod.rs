//! Running it for real: access, TLS, settings, upgrades and the chart.

mod access;
mod chart;
mod credentials;
mod installation;
mod released;
mod settings;
mod tls;
mod upgrades;
