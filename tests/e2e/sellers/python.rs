//! The example marketplace, the official MCP SDK, and the two guides, with every line run as it is written.
//!
//! They need the `python3` of an environment that `examples/marketplace/setup` has made.

use std::{fs, os::unix::fs::symlink, process::Command};

use quittance_proto::admission::v1::{self as admission, OperationState::*, Protocol};
use tokio::net::TcpStream;

use super::mcp::{HANDSHAKE, STATELESS};
use crate::harness::{
    Deployment, Market, Money, Order, Ports, Process, Service, digest_of, in_checkout, quittance, run, until,
};

/// Starts a server, and waits until it listens on the port of `index`.
async fn serve(deployment: &Deployment, mut command: Command, ports: &Ports, index: usize) -> Process {
    let log = deployment.folder().join(format!("seller-{index}.log"));
    let mut process = Process::spawn(&mut command, &log);
    until("the seller listens", async || {
        assert!(process.exit_status().is_none(), "{}", fs::read_to_string(&log).unwrap());
        TcpStream::connect(ports.address(index)).await.is_ok()
    })
    .await;
    process
}

/// Runs a page's `sh` and `python` blocks in order, changing only their ports. Returns what they printed.
async fn follow(page: &str) -> (Deployment, String) {
    const SELLER_PORTS: [&str; 2] = ["9000", "9001"];
    let (deployment, ports) = (Deployment::up().await, Ports::reserve(2));
    let folder = deployment.folder();
    symlink(deployment.data(), folder.join("quittance-data")).unwrap();
    symlink(in_checkout("examples"), folder.join("examples")).unwrap();
    symlink(quittance().get_program(), folder.join("quittance")).unwrap();
    let program = |name: &str, option: &str, script: &str| {
        let mut command = Command::new(name);
        command.args([option, script]).current_dir(folder).env_remove("QUITTANCE_CONFIG");
        command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command.env("PYTHONPATH", "examples/marketplace");
        command
    };
    let admission = deployment.node(Service::Admission).address();
    let with_our_ports = |text: &str| {
        let text = SELLER_PORTS.iter().enumerate().fold(text.to_owned(), |text, (index, port)| {
            let ours = ports.address(index).port();
            text.replace(&format!(":{port}"), &format!(":{ours}"))
                .replace(&format!(" {port}"), &format!(" {ours}"))
        });
        let payments = format!(":{}", admission.port() + 1);
        text.replace(":7400", &format!(":{}", admission.port())).replace(":7401", &payments)
    };

    let (mut servers, mut printed) = (Vec::new(), String::new());
    let page = fs::read_to_string(in_checkout(page)).unwrap();
    for block in page.split("```").skip(1).step_by(2) {
        let command = match block.split_once('\n').unwrap() {
            ("sh", lines) if lines.trim_end().ends_with(" &") => {
                for line in lines.lines().map(|line| line.strip_suffix(" &").unwrap()) {
                    let index = SELLER_PORTS.iter().position(|port| line.contains(port)).unwrap();
                    let server = program("sh", "-c", &format!("exec {}", with_our_ports(line)));
                    servers.push(serve(&deployment, server, &ports, index).await);
                }
                continue;
            }
            ("sh", lines) => program("sh", "-ec", &with_our_ports(lines)),
            ("python", lines) => program("python3", "-c", &with_our_ports(lines)),
            _ => continue,
        };
        printed += &run(command).await.succeeds().stdout;
    }
    deployment.cli("audit").await.succeeds();
    (deployment, printed)
}

#[tokio::test]
#[ignore = "needs examples/marketplace/setup"]
async fn the_example_marketplace_pays_for_what_was_promised_and_for_nothing_else() {
    let (deployment, printed) = follow("examples/marketplace/README.md").await;
    let readme = fs::read_to_string(in_checkout("examples/marketplace/README.md")).unwrap();
    assert!(!printed.is_empty() && readme.contains(&format!("```text\n{printed}```")), "{printed}");
    assert_eq!(deployment.balance("alice").await, (896, 0));
}

#[tokio::test]
#[ignore = "needs examples/marketplace/setup and grpcurl"]
async fn the_guide_for_a_backend_works_as_written() {
    let (deployment, printed) = follow("docs/calls.md").await;
    assert!(printed.contains("DECISION_ALLOW") && printed.contains("allow 100"), "{printed}");
    assert_eq!(deployment.balance("bob").await, (200, 0));
}

#[tokio::test]
#[ignore = "needs examples/marketplace/setup"]
async fn the_guide_for_sellers_works_as_written() {
    let (deployment, printed) = follow("docs/sellers.md").await;
    assert!(printed.contains("Widget sales"), "{printed}");
    assert_eq!(deployment.balance("bob").await, (204, 0));
}

#[tokio::test]
#[ignore = "needs examples/marketplace/setup and ../shared"]
async fn the_example_agrees_with_the_published_vectors() {
    let mut python = Command::new("python3");
    python.arg(in_checkout("examples/marketplace/check_vectors.py")).arg(in_checkout("../shared/vectors"));
    run(python).await.succeeds();
}

#[tokio::test]
#[ignore = "needs examples/marketplace/setup"]
async fn a_server_of_the_official_sdk_is_sold_in_both_versions_and_both_reply_forms() {
    let (market, ports) = (Market::open().await, Ports::reserve(2));
    for (index, form) in ["events", "json"].into_iter().enumerate() {
        let mut python = Command::new("python3");
        python.arg(in_checkout("tests/e2e/sellers/sdk_server.py"));
        python.args([form, &ports.address(index).port().to_string()]);
        let _server = serve(&market, python, &ports, index).await;

        for (pinned, spoken) in [("", STATELESS), (HANDSHAKE, HANDSHAKE)] {
            let (url, protocol) = (format!("http://{}/mcp", ports.address(index)), Protocol::Mcp.into());
            let listing = market.seller.listing("acme");
            market.register(admission::Seller { url, protocol, mcp_version: pinned.into(), ..listing }).await;
            let order = |tool: &str| Order::new(format!("{form}-{spoken}-{tool}")).tool(tool).price(10);

            let wrapped = format!(r#"{{"result":"{spoken}"}}"#);
            let sales = [
                ("version", "{}", wrapped.as_str(), 10),
                ("route", r#"{"region":" é"}"#, r#"{"id":18446744073709551615,"region":" é"}"#, 10),
                ("prose", "{}", r#""no structure""#, 10),
                ("metered", "{}", r#"{"held":10}"#, 3),
            ];
            for (tool, arguments, output, cost) in sales {
                let purchase =
                    market.buy(order(tool).arguments(arguments).expecting(digest_of(output))).await;
                market.assert_ending(&purchase, Completed, Money::Captured(cost)).await;
            }
            for tool in ["broken", "route", "absent"] {
                let purchase =
                    market.buy(order(tool).with(|it| it.request_id += "-fails").unconstrained()).await;
                market.assert_ending(&purchase, NotAcceptedAfterDispatchCommit, Money::Released).await;
            }
        }
    }
}
