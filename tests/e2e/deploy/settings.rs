//! The settings file, the environment over it, and the mistakes in each.

use std::fs;

use super::installation::{Installation, assert_says};
use crate::harness::{quittance, run};

#[tokio::test]
async fn the_environment_wins_over_the_file() {
    let mut it = Installation::init("").await;
    let file = it.read("quittance.toml") + "[admission]\nmax_arguments_bytes = 1000\nmax_depth = 2\n";
    fs::write(it.path("quittance.toml"), file).unwrap();
    it.start(&[("QUITTANCE_ADMISSION__MAX_ARGUMENTS_BYTES", "10"), ("QUITTANCE_CONFIG", "not a setting")])
        .await;
    let (_seller, call) = it.open_market().await;
    it.cli(&format!("{call} --args [1,2,3]")).await.succeeds();
    assert_says(&it.cli(&format!("{call} --args [1,2,3,4,5,6]")).await.exits(1), "limit of 10 bytes");
    assert_says(&it.cli(&format!("{call} --args [[[1]]]")).await.exits(1), "deep");
}

#[tokio::test]
async fn a_mistake_stops_the_start_and_is_named() {
    let mistakes: &[(&str, &str, &[&str])] = &[
        ("\n\nlisen = '::1'", "", &["quittance.toml, line 3", "lisen"]),
        ("[admission]\nlease = 'soon'", "", &["line 2", "admission.lease"]),
        ("[admission]\nleese = '1s'", "QUITTANCE_MESH=true", &["line 2", "leese"]),
        ("[admission]\nmax_depth = 0", "", &["admission.max_depth"]),
        ("[tls]\ncert = 'x'", "", &["line 2", "cert"]),
        ("[tls]\ncertificate = 'quittance.toml'", "", &["`tls.key`"]),
        ("require_client_certificate = true", "", &["needs `[tls]`"]),
        ("listen = '0.0.0.0'", "", &["unencrypted"]),
        ("", "QUITTANCE_LISEN=::1", &["QUITTANCE_LISEN"]),
        ("", "QUITTANCE_ADMISSION_LEASE=1s", &["QUITTANCE_ADMISSION_LEASE"]),
        ("", "QUITTANCE_MESH=true QUITTANCE_ADMISSION__LEASE=soon", &["QUITTANCE_ADMISSION__LEASE"]),
        ("", "QUITTANCE_HEALTH_PORT=70000", &["QUITTANCE_HEALTH_PORT"]),
        ("", "QUITTANCE_STOP_NOTICE=1h", &["stop_notice"]),
        ("mesh = true", "QUITTANCE_MESH__ON=true", &["QUITTANCE_MESH__ON"]),
        ("", "QUITTANCE_DATABSE=postgres://u:secret@127.0.0.1", &["QUITTANCE_DATABSE"]),
    ];
    for (file, variables, causes) in mistakes {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("quittance.toml"), file).unwrap();
        let mut up = quittance();
        up.args(["up", "--port", "0", "--data"]).arg(folder.path());
        up.envs(variables.split_whitespace().filter_map(|variable| variable.split_once('=')));
        let ran = run(up).await.exits(1);
        causes.iter().for_each(|cause| assert_says(&ran, cause));
        assert!(!ran.stderr.contains("secret"), "{ran:?}");
    }
}

#[tokio::test]
async fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let mut command = quittance();
        command.args(["completions", shell]);
        assert_says(&run(command).await.succeeds(), "compromise");
    }
}
