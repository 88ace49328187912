//! `up` and `serve`: first use, settings and stopping.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;

use super::{assert_fails, command_in, run_in, start};
use crate::harness::{Market, Order, Plan, Ports, Process, Service, until};

const MADE_ONCE: [&str; 4] = ["principals.toml", "signing-keys.toml", "admission.token", "client.token"];

fn contents(data: &Path, names: &[&str]) -> BTreeMap<String, String> {
    names.iter().map(|name| (name.to_string(), fs::read_to_string(data.join(name)).unwrap())).collect()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn four_services_that_race_for_a_new_folder_make_one_system() {
    let (folder, ports) = (tempfile::tempdir().unwrap(), Ports::reserve(5));
    let (folder, data) = (folder.path(), folder.path().join("quittance-data"));
    let mut servers = Service::ALL.map(|service| {
        let line = format!("serve {} --port {}", service.name(), ports.address(0).port());
        Process::spawn(&mut command_in(folder, &line), &folder.join(service.name()))
    });
    until("client.toml is written", async || data.join("client.toml").exists()).await;

    // Issuing a grant takes admission's credential to the signer, as adding a seller takes it to payments.
    for line in [
        "status",
        "account create bob --currency USD",
        &format!("seller add acme --url http://{} --payee bob", ports.address(4)),
        "grant issue acme report --payer bob --price 1",
    ] {
        run_in(folder, line).await.succeeds();
    }
    assert_eq!(run_in(folder, "keys").await.succeeds().stdout.lines().count(), 1);
    assert_eq!(mode(&data), 0o700);
    for file in fs::read_dir(&data).unwrap().flatten() {
        assert_eq!(mode(&file.path()), 0o600, "{file:?}");
    }
    for server in &mut servers {
        server.signal(Signal::INT);
        assert!(server.exited().await.success());
    }
}

#[tokio::test]
async fn credentials_are_made_once_and_a_lost_key_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, data) = (folder.path(), folder.path().join("data"));
    let up_and_down = async |log: &str| {
        let (mut up, _) =
            start(command_in(folder, "up --data data --port 0"), &folder.join(log), "is ready").await;
        run_in(folder, "account list --config data").await.succeeds();
        up.signal(Signal::TERM);
        assert!(up.exited().await.success());
        contents(&data, &MADE_ONCE)
    };
    assert_eq!(up_and_down("first.log").await, up_and_down("second.log").await);

    fs::remove_file(data.join("signing-keys.toml")).unwrap();
    assert_fails(run_in(folder, "up --data data --port 0").await, "signing-keys.toml; restore it");
    assert!(!data.join("signing-keys.toml").exists());
}

#[tokio::test]
async fn up_in_a_folder_from_init_says_when_it_is_ready_and_keeps_its_client_file() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, data, log) = (folder.path(), folder.path().join("data"), folder.path().join("log"));
    run_in(folder, "init --data data").await.succeeds();
    let before = contents(&data, &["client.toml"]);
    let mut up = command_in(folder, "up --data data --port 0");
    // A variable of the command line's is no mistaken setting.
    up.env("QUITTANCE_DELIVERY_TOKEN", "qd_1");
    let _up = start(up, &log, "is ready").await;
    assert!(fs::read_to_string(log).unwrap().contains("so change the ports in"));
    assert_eq!(contents(&data, &["client.toml"]), before);
}

#[tokio::test]
async fn a_second_up_on_one_sqlite_folder_disturbs_nothing() {
    let market = Market::planned(Plan::default().on_sqlite()).await;
    let before = contents(&market.data(), &["client.toml"]);
    let same_port = market.node(Service::Admission).address().port();
    for start in ["up", "serve admission", "serve payments", "serve verification"] {
        for port in [same_port, 0] {
            assert_fails(
                market.cli(&format!("{start} --port {port} --data data")).await,
                "another process is using",
            );
        }
    }
    assert_fails(market.cli(&format!("up --data other --port {same_port}")).await, "--port picks another");
    assert_eq!(contents(&market.data(), &["client.toml"]), before);
    market.buy(Order::new("r1")).await;
    assert_eq!(market.balance("bob").await, (100, 0));
}

#[tokio::test]
async fn bad_settings_stop_the_start_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (settings, command, cause) in [
        ("prot = 7400", "up", "unknown field `prot`"),
        ("[admission]\nleese = \"1s\"", "up", "unknown field `leese`"),
        ("[admission]\nlease\u{a0}= \"1s\"", "up", "no-break space"),
        ("[peers]\npayment = []", "up", "unknown field `payment`"),
        ("[peers]\npayments = 7401", "up", "a URL"),
        // Were these two let through, the missing file would still keep them from listening.
        ("listen = \"0.0.0.0\"\nprincipals = \"nobody.toml\"", "up", "mesh = true"),
        ("principals = \"nobody.toml\"", "serve signer --listen 0.0.0.0:0", "mesh = true"),
        ("database = \"data.sqlite\"", "up", "postgres://"),
        ("principals = \"nobody.toml\"", "up", "nobody.toml"),
        ("", "serve admission", "[peers]"),
    ] {
        fs::write(folder.path().join("settings.toml"), settings).unwrap();
        assert_fails(
            run_in(folder.path(), &format!("{command} --port 0 --settings settings.toml")).await,
            cause,
        );
    }
}
