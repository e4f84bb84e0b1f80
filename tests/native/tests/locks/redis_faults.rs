//! Faults that only Redis has: subscriptions, the script cache, tokens and quorums.

use fencepost::ErrorKind::{Busy, Invalid, Unavailable};
use fencepost::Locks;
use fencepost::store::{Fair, Redlock};
use fencepost_tests::{Fault, Gate, Proxy, RedisServer, Seen, TOKEN, until};
use serde_json::json;

use crate::link::is;
use crate::rig::{Kind, Rig, assert_fails, patient, seconds, try_once};
use crate::runtimes::{never_polling, without_timers_from};

const PUSHING: [Kind; 2] = [Kind::Fair, Kind::PubSub];

async fn until_subscribed(server: &RedisServer) {
    let channels = async || server.command(&["PUBSUB", "CHANNELS"]).await != json!([]);
    until("a subscription", channels).await;
}

#[tokio::test]
async fn a_release_between_the_miss_and_the_subscription_is_noticed() {
    for kind in PUSHING {
        let rig = Rig::start(kind).await;
        let a = rig.client().acquire("x", patient()).await.unwrap();
        let (locks, link) = rig.faulty_client();
        let gate = Gate::default();
        link.0[0].once(Fault::HoldRequest(gate.clone()), Seen::is_subscribe);
        let b = tokio::spawn(locks.with_runtime(never_polling()).acquire("x", patient()));
        gate.reached().await;
        a.release().await.unwrap();
        gate.open();
        until("B to get in", async || b.is_finished()).await;
        b.await.unwrap().unwrap().release().await.unwrap();
    }
}

#[tokio::test]
async fn a_waiter_subscribes_again_after_a_cut_and_after_a_restart() {
    for kind in PUSHING {
        let rig = Rig::start(kind).await;
        let (locks, link) = rig.faulty_client();
        let locks = locks.with_runtime(never_polling());
        let a = rig.client().acquire("x", patient()).await.unwrap();
        let b = tokio::spawn(locks.acquire("x", patient()));
        until_subscribed(&rig.redis[0]).await;
        link.0[0].cut_streams();
        until("a new subscription", async || {
            link.0[0].count(Seen::is_subscribe) > 1
        })
        .await;
        a.release().await.unwrap();
        until("B to get in", async || b.is_finished()).await;
        let _b = b.await.unwrap().unwrap();

        let c = tokio::spawn(rig.client().acquire("x", patient()));
        tokio::time::sleep(seconds(1)).await;
        rig.redis[0].restart();
        let c = c.await.unwrap().unwrap();
        let d = tokio::spawn(locks.acquire("x", patient()));
        until_subscribed(&rig.redis[0]).await;
        c.release().await.unwrap();
        until("D to get in", async || d.is_finished()).await;
        assert!(d.await.unwrap().unwrap().is_held());
    }
}

#[tokio::test]
async fn the_pause_before_subscribing_again_does_not_grow_with_each_cut() {
    let rig = Rig::start(Kind::Fair).await;
    let _a = rig.client().acquire("x", patient()).await.unwrap();
    let proxy = Proxy::start(rig.redis[0].url());
    let redis = rig.redis_at(proxy.url(), TOKEN);
    let locks = Locks::new(Fair::new(redis.with_runtime(without_timers_from(600))));
    tokio::spawn(locks.with_runtime(never_polling()).acquire("x", patient()));
    for subscriptions in 1..=6 {
        // The waiter asks again whenever it is told that it is subscribed.
        let is_subscribed = async || {
            let seen = proxy.seen();
            let since_last = seen.rsplit(Seen::is_subscribe).next().unwrap();
            proxy.count(Seen::is_subscribe) >= subscriptions && !since_last.is_empty()
        };
        until("a new subscription", is_subscribed).await;
        proxy.cut_streams();
    }
}

#[tokio::test]
async fn closing_a_client_leaves_another_of_its_store_its_pushes() {
    for kind in PUSHING {
        let rig = Rig::start(kind).await;
        let a = rig.client().acquire("x", patient()).await.unwrap();
        let store = rig.store();
        Locks::with_store(store.clone()).close();
        let locks = Locks::with_store(store.clone()).with_runtime(never_polling());
        let b = tokio::spawn(locks.acquire("x", patient()));
        until_subscribed(&rig.redis[0]).await;
        Locks::with_store(store).close();
        a.release().await.unwrap();
        until("B to get in", async || b.is_finished()).await;
        assert!(b.await.unwrap().unwrap().is_held());
    }
}

#[tokio::test]
async fn a_handoff_takes_the_waiter_no_request() {
    let rig = Rig::start(Kind::Fair).await;
    let a = rig.client().acquire("x", patient()).await.unwrap();
    let (locks, link) = rig.faulty_client();
    let usual = patient().lease(seconds(10));
    let b = tokio::spawn(locks.with_runtime(never_polling()).acquire("x", usual));
    until("the check after subscribing", async || {
        link.count("acquire") == 2
    })
    .await;
    a.release().await.unwrap();
    until("B to get in", async || b.is_finished()).await;
    assert!(b.await.unwrap().unwrap().is_held());
    assert_eq!(link.count("acquire"), 2);
}

#[tokio::test]
async fn an_uncontended_lock_takes_two_requests_and_survives_a_script_flush() {
    for kind in [Kind::Fair, Kind::Spin, Kind::PubSub, Kind::Redlock] {
        let rig = Rig::start(kind).await;
        let (locks, link) = rig.faulty_client();
        locks.with_lock("x", patient(), |_| async {}).await.unwrap();
        assert!(link.0.iter().any(|node| node.seen().len() == 2));
        assert!(link.0.iter().all(|node| node.seen().len() <= 2));

        let guard = locks.acquire("y", patient()).await.unwrap();
        let flush = async || {
            for node in &rig.redis {
                node.command(&["SCRIPT", "FLUSH"]).await;
            }
        };
        flush().await;
        guard.extend(seconds(60)).await.unwrap();
        flush().await;
        guard.release().await.unwrap();
    }
}

#[tokio::test]
async fn a_wrong_token_or_a_foreign_key_is_never_busy() {
    let rig = Rig::start(Kind::Spin).await;
    let stranger = Locks::new(Fair::new(rig.redis_at(rig.redis[0].url(), "secret-guess")));
    let message = assert_fails(stranger.acquire("x", patient()).await, Unavailable);
    assert!(message.contains("token") && !message.contains("secret-guess"));

    rig.redis[0].command(&["LPUSH", "list", "item"]).await;
    let message = assert_fails(rig.client().acquire("list", patient()).await, Invalid);
    assert!(message.contains("other data"));
}

async fn until_deleted(server: &RedisServer, key: &str) {
    until("the key to go", async || {
        server.command(&["EXISTS", key]).await == 0
    })
    .await;
}

#[tokio::test]
async fn redlock_needs_a_majority_and_cleans_up_after_less() {
    let rig = Rig::start(Kind::Memory).await;
    let servers = [(); 5].map(|()| RedisServer::start());
    let redlock = |servers: &[RedisServer]| {
        let nodes = servers
            .iter()
            .map(|server| rig.redis_at(server.url(), TOKEN));
        Redlock::new(nodes.collect()).map(Locks::new)
    };
    assert_fails(redlock(&servers[..2]).map(drop), Invalid);

    for server in &servers[2..4] {
        server.command(&["SET", "tie", "a rival"]).await;
    }
    assert_fails(
        redlock(&servers[..4])
            .unwrap()
            .acquire("tie", try_once())
            .await,
        Busy,
    );
    for server in &servers[..2] {
        until_deleted(server, "tie").await;
    }
    assert_eq!(servers[2].command(&["GET", "tie"]).await, "a rival");

    let locks = redlock(&servers).unwrap();
    servers[4].kill();
    servers[3].pause();
    locks
        .acquire("three", patient())
        .await
        .unwrap()
        .release()
        .await
        .unwrap();
    servers[3].kill();
    servers[2].kill();
    let message = assert_fails(locks.acquire("two", patient()).await, Unavailable);
    assert!(message.contains("3 of 5"), "{message}");
    for server in &servers[..2] {
        until_deleted(server, "two").await;
    }
}

#[tokio::test]
async fn redlock_is_still_held_when_one_node_fails_a_renewal() {
    let rig = Rig::start(Kind::Redlock).await;
    let (locks, link) = rig.faulty_client();
    link.0[0].always(Fault::DropRequest, is("renew"));
    let guard = locks
        .acquire("x", patient().lease(seconds(4)))
        .await
        .unwrap();
    until_deleted(&rig.redis[0], "x").await;
    assert_fails(rig.client().acquire("x", try_once()).await, Busy);
    guard.release().await.unwrap();
}
