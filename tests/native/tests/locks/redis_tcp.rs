//! The client of `redis://` and `rediss://` by itself.

use std::process::Command;
use std::time::Duration;

use fencepost::ErrorKind::{Busy, Invalid, OutcomeUnknown, Unavailable};
use fencepost::Locks;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Redlock};
use fencepost_tests::{RedisServer, TOKEN};

use crate::rig::{assert_fails, patient, try_once};

#[tokio::test]
async fn excludes_the_rest_client_and_hands_over_to_it() {
    let server = RedisServer::start();
    let tcp = Locks::new(Fair::new(Redis::from_url(&server.tcp_url()).unwrap()));
    let rest = Locks::new(Fair::new(Redis::new(server.url(), TOKEN).unwrap()));
    for (first, second) in [(&tcp, &rest), (&rest, &tcp)] {
        let held = first.acquire("x", patient()).await.unwrap();
        assert_fails(second.acquire("x", try_once()).await, Busy);
        let next = tokio::spawn(second.acquire("x", patient()));
        held.release().await.unwrap();
        next.await.unwrap().unwrap().release().await.unwrap();
    }
}

#[test]
fn a_wrong_url_is_invalid_and_never_shown() {
    for (url, cause) in [
        ("default:hunter2@host", "must be redis[s]://"),
        ("redis://:hunter2@host:port", "must be redis[s]://"),
        ("redis://:hunter2@host/first", "must be redis[s]://"),
        ("redis://hunter2:1#2@host", "%23"),
        ("https://hunter2@host", "Redis::new"),
    ] {
        let message = assert_fails(Redis::from_url(url).map(drop), Invalid);
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}"
        );
    }
    let nodes = ["redis://a", "redis://b", "REDIS://:hunter2@a:6379/0"];
    let nodes = nodes.map(|url| Redis::from_url(url).unwrap());
    let message = assert_fails(Redlock::new(nodes.into()).map(drop), Invalid);
    assert_eq!(message, "the node redis://a:6379/0 is given twice");
}

#[tokio::test]
async fn logs_in_and_keeps_refusals_silence_and_outages_apart() {
    let server = RedisServer::start();
    let admin = Redis::from_url(&server.tcp_url()).unwrap();
    let user = ["ACL", "SETUSER", "shop", "on", ">p/ss@word", "~*", "+@all"];
    admin.command(&user).await.unwrap();
    let at = |login| Redis::from_url(&format!("redis://{login}@127.0.0.1:{}/2", server.port()));
    let shop = at("shop:p%2Fss%40word").unwrap();
    shop.command(&["SET", "k", "v"]).await.unwrap();
    assert!(admin.command(&["GET", "k"]).await.unwrap().is_null());
    assert_fails(shop.command(&[]).await, Invalid);
    let refused = shop.transaction(&[&["DEL", "k"], &["GET"]]).await;
    assert!(assert_fails(refused, Invalid).contains("wrong number"));
    assert_eq!(shop.command(&["GET", "k"]).await.unwrap(), "v");

    let stranger = at("shop:hunter2").unwrap();
    let error = stranger.command(&["PING"]).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (Unavailable, false));
    let message = error.to_string();
    assert!(
        message.contains("WRONGPASS") && !message.contains("hunter2"),
        "{message}"
    );

    server.pause();
    let hasty = admin.clone().timeout(Duration::from_millis(50));
    assert_fails(hasty.command(&["PING"]).await, OutcomeUnknown);
    server.kill();
    let error = stranger.command(&["PING"]).await.unwrap_err();
    assert_eq!((error.kind(), error.is_transient()), (Unavailable, true));
}

#[tokio::test]
async fn leaves_a_primary_that_has_become_a_replica() {
    let (server, other) = (RedisServer::start(), RedisServer::start());
    let redis = Redis::from_url(&server.tcp_url()).unwrap();
    let id = redis.command(&["CLIENT", "ID"]).await.unwrap();
    let port = other.port().to_string();
    redis
        .command(&["REPLICAOF", "127.0.0.1", &port])
        .await
        .unwrap();
    assert_eq!(redis.command(&["CLIENT", "ID"]).await.unwrap(), id);
    assert!(
        redis
            .command(&["DEL", "k"])
            .await
            .unwrap_err()
            .is_transient()
    );
    assert_ne!(redis.command(&["CLIENT", "ID"]).await.unwrap(), id);
}

#[tokio::test]
async fn rediss_checks_the_certificate() {
    let server = RedisServer::start();
    let plain = Redis::from_url(&server.tcp_url()).unwrap();
    let directory = plain.command(&["CONFIG", "GET", "dir"]).await.unwrap();
    let file = |kind| format!("{}/test.{kind}", directory[1].as_str().unwrap());
    let (certificate, key) = (file("crt"), file("key"));
    let made = Command::new("openssl")
        .args("req -x509 -newkey rsa:2048 -nodes -subj /CN=test".split(' '))
        .args(["-addext", "subjectAltName=IP:127.0.0.1"])
        .args(["-addext", "basicConstraints=critical,CA:FALSE"])
        .args(["-out", &certificate, "-keyout", &key])
        .output();
    assert!(made.unwrap().status.success());
    // Its own port is the one that is known to be free.
    let port = server.port().to_string();
    let settings = [
        ["CONFIG", "SET"],
        ["tls-cert-file", &certificate],
        ["tls-key-file", &key],
        ["tls-auth-clients", "no"],
        ["port", "0"],
        ["tls-port", &port],
    ];
    plain.command(settings.as_flattened()).await.unwrap();

    let pem = std::fs::read_to_string(&certificate).unwrap();
    let url = format!("rediss://127.0.0.1:{port}");
    let trusting = Redis::from_url_trusting(&url, &pem).unwrap();
    assert!(trusting.subscribe("news").await.is_ok());
    let locks = Locks::new(Fair::new(trusting));
    locks
        .acquire("x", patient())
        .await
        .unwrap()
        .release()
        .await
        .unwrap();

    let misnamed = Redis::from_url_trusting(&url.replace("127.0.0.1", "localhost"), &pem);
    for redis in [Redis::from_url(&url), misnamed] {
        let message = assert_fails(redis.unwrap().command(&["PING"]).await, Unavailable);
        assert!(message.contains("certificate"), "{message}");
    }
    assert_fails(
        Redis::from_url_trusting(&server.tcp_url(), &pem).map(drop),
        Invalid,
    );
}
