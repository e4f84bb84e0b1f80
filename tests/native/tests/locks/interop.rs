//! Sharing one name with other libraries.

use std::process::Command;
use std::time::Duration;

use fencepost::ErrorKind::Busy;
use fencepost::Locks;
use fencepost_tests::{RedisServer, Script, TOKEN, until};
use serde_json::json;

use crate::rig::{Kind, Rig, assert_fails, patient, try_once};
use crate::runtimes::never_polling;

const NAME: &str = "invoice:42";

#[tokio::test(flavor = "multi_thread")]
async fn redisson_and_pubsub_exclude_and_wake_each_other() {
    let rig = Rig::start(Kind::PubSub).await;
    let server = &rig.redis[0];
    let mut java = Command::new("java");
    java.args([
        "-cp",
        ".tools/redisson/*",
        "tests/interop/RedissonPeer.java",
    ]);
    let mut redisson = Script::start(java.args([&server.port().to_string(), NAME]));
    exclude_each_other(&rig.client(), &mut redisson).await;

    // Neither side polls, and both leases outlast the waits, so only a publish lets a waiter in.
    let ours = rig.client().acquire(NAME, patient()).await.unwrap();
    redisson.write_line("lock");
    until_subscribers(server, 1).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    ours.release().await.unwrap();
    assert_eq!(redisson.read_line(), "true");

    until_subscribers(server, 0).await;
    let (locks, link) = rig.faulty_client();
    let waiter = tokio::spawn(locks.with_runtime(never_polling()).acquire(NAME, patient()));
    until("the check after subscribing", async || {
        link.count("acquire") == 2
    })
    .await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(redisson.ask("unlock"), "true");
    until("the waiter to be woken", async || waiter.is_finished()).await;
    waiter.await.unwrap().unwrap().release().await.unwrap();

    increment_together(&rig, redisson, 500).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn upstash_lock_and_spin_exclude_each_other() {
    let rig = Rig::start(Kind::Spin).await;
    let args = [rig.redis[0].url(), TOKEN, NAME];
    let mut upstash = Script::node("tests/interop/upstash-peer.js", &args);
    exclude_each_other(&rig.client(), &mut upstash).await;
    increment_together(&rig, upstash, 100).await;
}

async fn until_subscribers(server: &RedisServer, count: u32) {
    let channel = format!("redisson_lock__channel:{{{NAME}}}");
    let is_met =
        async || server.command(&["PUBSUB", "NUMSUB", &channel]).await == json!([channel, count]);
    until("the subscribers to change", is_met).await;
}

async fn exclude_each_other(locks: &Locks, peer: &mut Script) {
    assert_eq!(peer.ask("try"), "true");
    assert_fails(locks.acquire(NAME, try_once()).await, Busy);
    assert_eq!(peer.ask("unlock"), "true");
    let ours = locks.acquire(NAME, try_once()).await.unwrap();
    assert_eq!(peer.ask("try"), "false");
    ours.release().await.unwrap();
}

/// Each side reads the counter, pauses and writes it, `times` times.
async fn increment_together(rig: &Rig, mut peer: Script, times: u32) {
    let redis = &rig.redis_at(rig.redis[0].url(), TOKEN);
    redis.command(&["SET", "counter", "0"]).await.unwrap();
    let theirs = tokio::task::spawn_blocking(move || {
        for _ in 0..times {
            for command in ["lock", "increment", "unlock"] {
                assert_eq!(peer.ask(command), "true");
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    let increment = |_| async move {
        let read = redis.command(&["GET", "counter"]).await.unwrap();
        let read: u32 = read.as_str().unwrap().parse().unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
        redis
            .command(&["SET", "counter", &(read + 1).to_string()])
            .await
            .unwrap();
        read
    };
    let locks = rig.client();
    let mut reads = Vec::new();
    for _ in 0..times {
        reads.push(locks.with_lock(NAME, patient(), increment).await.unwrap());
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    theirs.await.unwrap();
    assert!(
        reads.windows(2).any(|pair| pair[1] > pair[0] + 1),
        "they never took turns"
    );
    assert_eq!(
        redis.command(&["GET", "counter"]).await.unwrap(),
        (2 * times).to_string()
    );
}
