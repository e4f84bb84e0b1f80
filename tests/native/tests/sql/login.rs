//! Passwords and TLS.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;
use std::sync::Arc;

use fencepost::runtime;
use fencepost::sql::SqlErrorKind::Unavailable;
use fencepost::sql::{Dialect, Server, Session, Sql, Statement, TcpConnector};
use fencepost_tests::until;

use crate::fixture::{Fixture, fails, select, session};

on_both_servers!(
    a_password_is_checked_and_never_shown,
    too_many_connections_is_unavailable,
    tls_encrypts_and_checks_the_certificate,
);

const PASSWORD: &str = "p@ss/wörd #1, longer than one nonce";
const ENCODED: &str = "p%40ss%2Fw%C3%B6rd%20%231%2C%20longer%20than%20one%20nonce";

/// The URL of a new account, whose password MySQL has not cached yet.
async fn new_user(fixture: &Fixture, connections: u32) -> String {
    let user = &fixture.database.name;
    let (password, limit) = fixture.pick(
        ("PASSWORD", "CONNECTION LIMIT"),
        ("IDENTIFIED BY", "WITH MAX_USER_CONNECTIONS"),
    );
    let create = format!("CREATE USER {user} {password} '{PASSWORD}' {limit} {connections}");
    fixture.execute(&create).await;
    fixture
        .execute(&format!("GRANT ALL ON counters TO {user}"))
        .await;
    fixture
        .database
        .url
        .replace("fencepost:fencepost", &format!("{user}:{ENCODED}"))
}

async fn a_password_is_checked_and_never_shown(fixture: Fixture) {
    let url = new_user(&fixture, 10).await;
    let error = fails(
        session(&url.replace("nonce", "guess"))
            .query(select("a"))
            .await,
        Unavailable,
    );
    assert_eq!(error.code.as_deref(), Some(fixture.pick("28P01", "1045")));
    assert!(!error.message.contains("guess"));
    // On MySQL the first login goes through RSA, and the second through the cache.
    for _ in 0..2 {
        session(&url).query(select("a")).await.unwrap();
    }
}

async fn too_many_connections_is_unavailable(fixture: Fixture) {
    let url = new_user(&fixture, 1).await;
    let first = session(&url);
    first.query(select("a")).await.unwrap();
    let error = fails(session(&url).query(select("a")).await, Unavailable);
    assert_eq!(error.code.as_deref(), Some(fixture.pick("53300", "1226")));
}

async fn tls_encrypts_and_checks_the_certificate(fixture: Fixture) {
    let url = format!("{}?sslmode=require", new_user(&fixture, 10).await);
    if fixture.dialect == Dialect::Postgres {
        let error = fails(session(&url).query(select("a")).await, Unavailable);
        assert!(error.message.contains("offers no TLS"), "{error}");
    }
    let trusting = |certificate: String| {
        let connector = Arc::new(TcpConnector::trusting(&certificate).unwrap());
        Session::new(Server::parse(&url).unwrap(), connector, runtime::system())
    };

    let misnamed = trusting(install_certificate(&fixture, "DNS:elsewhere.invalid").await);
    until("the wrong name to be refused", async || {
        let error = fails(misnamed.query(select("a")).await, Unavailable);
        error.message.contains("not valid for name")
    })
    .await;

    let authority = install_certificate(&fixture, "IP:127.0.0.1").await;
    let secure = trusting(authority.clone());
    until("the server to load it", async || {
        secure.query(select("a")).await.is_ok()
    })
    .await;
    let cipher = fixture.pick(
        "SELECT 0, cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
    );
    let rows = secure.query(Statement::read(cipher)).await.unwrap();
    assert!(rows[0].text(1).unwrap().starts_with("TLS_"));

    let file = std::env::temp_dir().join(format!("Fencepost {}.pem", fixture.database.port));
    let by_url = session(&format!("{url}&sslrootcert={}", file.display()));
    let missing = fails(by_url.query(select("a")).await, Unavailable);
    assert!(missing.message.contains("sslrootcert"), "{missing}");
    fs::write(&file, authority).unwrap();
    let outcome = by_url.query(select("a")).await;
    fs::remove_file(file).unwrap();
    outcome.unwrap();

    let untrusted = fails(session(&url).query(select("a")).await, Unavailable);
    assert!(untrusted.message.contains("certificate"), "{untrusted}");
}

/// Gives the running server a self-signed certificate for `name`, and returns it.
async fn install_certificate(fixture: &Fixture, name: &str) -> String {
    let ask = Statement::read(fixture.pick("SHOW data_directory", "SELECT @@datadir"));
    let found = fixture.observer.query(ask).await.unwrap();
    let directory = found[0].text(0).unwrap();
    let [certificate, key] = ["crt", "key"].map(|kind| format!("{directory}/test.{kind}"));
    run(Command::new("openssl")
        .args("req -x509 -newkey rsa:2048 -nodes -subj /CN=test".split(' '))
        .args(["-addext", &format!("subjectAltName={name}")])
        .args(["-addext", "basicConstraints=critical,CA:FALSE"])
        .args(["-out", &certificate, "-keyout", &key]));
    // PostgreSQL may run as another user, and wants a key of its own.
    chown(&key, Some(fs::metadata(directory).unwrap().uid()), None).unwrap();
    if fixture.dialect == Dialect::Mysql {
        let files = format!("GLOBAL ssl_cert = '{certificate}', GLOBAL ssl_key = '{key}'");
        let configure = format!("SET GLOBAL ssl_ca = '{certificate}', {files}");
        fixture.execute(&configure).await;
        fixture.execute("ALTER INSTANCE RELOAD TLS").await;
    } else {
        // ALTER SYSTEM cannot run in a transaction.
        run(Command::new("psql")
            .args(["--no-psqlrc", &fixture.database.url])
            .args([
                "-c",
                &format!("ALTER SYSTEM SET ssl_cert_file = '{certificate}'"),
            ])
            .args(["-c", &format!("ALTER SYSTEM SET ssl_key_file = '{key}'")])
            .args([
                "-c",
                "ALTER SYSTEM SET ssl = on",
                "-c",
                "SELECT pg_reload_conf()",
            ]));
    }
    fs::read_to_string(certificate).unwrap()
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
