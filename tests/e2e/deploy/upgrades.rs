//! Migrations, and data that another version wrote.

use futures::future::join_all;

use super::installation::assert_says;
use crate::harness::{Deployment, ScratchDatabase, Service, quittance, run};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_start_together_migrate_once() {
    let database = ScratchDatabase::if_configured().await.expect("QUITTANCE_TEST_POSTGRES names a server");
    let migrate = |_| {
        let mut command = quittance();
        command.args(["migrate", "--json"]).env("QUITTANCE_DATABASE", database.url());
        run(command)
    };
    let formats: Vec<_> =
        join_all((0..8).map(migrate)).await.into_iter().map(|ran| ran.succeeds().json()).collect();
    assert_eq!(formats[0]["payments"]["format"], quittance_payments::SCHEMA.migrations.len());
    assert!(formats.iter().all(|format| *format == formats[0]));
}

#[tokio::test]
async fn a_database_of_a_newer_version_is_refused() {
    let deployment = Deployment::up().await;
    deployment.node(Service::Admission).stop().await;
    for service in [Service::Verification, Service::Payments, Service::Admission] {
        let newer = "INSERT INTO migrations SELECT 999, checksum FROM migrations WHERE format = 1";
        assert_eq!(deployment.sql(service).await.execute(newer).await, 1);
        let database = deployment.database_url().map_or_default(|url| format!("--database {url}"));
        let address = deployment.node(service).address();
        for command in ["migrate".into(), format!("serve --listen {address}")] {
            let ran = deployment.cli(&format!("{command} {} --data data {database}", service.name())).await;
            assert_says(&ran.exits(1), &format!("{} database: it has format 999", service.name()));
        }
    }
}
