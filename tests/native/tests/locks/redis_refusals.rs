//! What Redis refuses, and what a client refuses because Redis could not keep it safe.

use std::sync::Arc;

use fencepost::ErrorKind::{Invalid, Unavailable};
use fencepost::Locks;
use fencepost::http::Reqwest;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Redlock, SingleKey};
use fencepost_tests::{Fault, Proxy, RedisServer, TOKEN, http_client};

use crate::rig::{assert_fails, patient, seconds, try_once};

fn redis_at(url: &str, token: &str) -> Redis {
    Redis::with_http(url, token, Arc::new(Reqwest(http_client()))).unwrap()
}

fn redis(server: &RedisServer) -> Redis {
    redis_at(server.url(), TOKEN)
}

/// A client of each protocol: fair, spin and pubsub.
fn clients(redis: &Redis) -> [Locks; 3] {
    [
        Locks::new(Fair::new(redis.clone())),
        Locks::new(SingleKey::spin(redis.clone())),
        Locks::new(SingleKey::pubsub(redis.clone())),
    ]
}

#[tokio::test]
async fn a_name_has_one_protocol_at_a_time() {
    let server = RedisServer::start();
    let [fair, spin, pubsub] = &clients(&redis(&server).lock_prefix("shop:"));
    for (first, second, named) in [
        (fair, spin, "\"fair\""),
        (fair, pubsub, "\"fair\""),
        (spin, fair, "\"spin\""),
        (pubsub, fair, "\"pubsub\""),
        (spin, pubsub, "another protocol"),
        (pubsub, spin, "another protocol"),
    ] {
        let holder = first.acquire("x", try_once()).await.unwrap();
        let message = assert_fails(second.acquire("x", patient()).await, Invalid);
        assert!(message.contains(named), "{message}");
        holder.release().await.unwrap();
        second
            .with_lock("x", try_once(), |_| async {})
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_fair_lock_may_have_the_name_of_the_key_that_it_protects() {
    let server = RedisServer::start();
    let [fair, ..] = clients(&redis(&server));
    server
        .command(&["SET", "cached", "a value", "EX", "600"])
        .await;
    server.command(&["LPUSH", "list", "item"]).await;
    server.command(&["EXPIRE", "list", "600"]).await;
    assert!(
        fair.acquire(["cached", "list"], try_once())
            .await
            .unwrap()
            .is_held()
    );
}

#[tokio::test]
async fn a_redis_that_may_evict_is_refused_unless_the_risk_is_accepted() {
    let servers = [(); 3].map(|()| RedisServer::start());
    let all_clients = |allow| {
        let nodes = servers.iter().map(|it| redis(it).allow_eviction(allow));
        let redlock = Locks::new(Redlock::new(nodes.clone().collect()).unwrap());
        let singles =
            (0..3).map(|protocol| clients(&nodes.clone().next().unwrap())[protocol].clone());
        Vec::from_iter(singles.chain([redlock]))
    };
    for (maxmemory, policy, allow, is_granted) in [
        ("1gb", "volatile-lru", false, false),
        ("1gb", "allkeys-lfu", false, false),
        ("1gb", "volatile-lru", true, true),
        ("0", "volatile-lru", false, true),
        ("1gb", "noeviction", false, true),
    ] {
        for server in &servers {
            server.limit_memory(maxmemory, policy);
        }
        for locks in all_clients(allow) {
            let section = locks.with_lock("x", patient(), |_| async {}).await;
            if is_granted {
                section.unwrap();
            } else {
                assert!(assert_fails(section, Unavailable).contains(policy));
            }
        }
    }
}

#[tokio::test]
async fn a_holder_renews_and_gets_out_of_a_full_redis() {
    let server = RedisServer::start();
    for locks in clients(&redis(&server)) {
        server.limit_memory("0", "noeviction");
        let lease = locks.acquire("x", patient()).await.unwrap().detach();
        server.limit_memory("1", "noeviction");
        let message = assert_fails(locks.acquire("y", patient()).await, Unavailable);
        assert!(message.contains("OOM"), "{message}");

        let guard = locks.resume(&lease).await.unwrap();
        guard.extend(seconds(600)).await.unwrap();
        guard.release().await.unwrap();
        assert_eq!(locks.inspect("x").await.unwrap().holders, []);
    }
}

#[tokio::test]
async fn the_limits_of_a_hosted_redis_are_unavailable_with_what_it_said() {
    let server = RedisServer::start();
    for (body, words) in [
        (
            r#"{"error":"Your database has been temporarily rate-limited"}"#,
            "rate-limited",
        ),
        (
            r#"{"error":"ERR max concurrent connections exceeded"}"#,
            "max concurrent",
        ),
        (
            r#"{"error":"ERR max requests limit exceeded. Limit: 500000"}"#,
            "Limit: 500000",
        ),
        (
            r#"{"error":"ERR a cause that is new"}"#,
            "a cause that is new",
        ),
        (
            r#"{"error":"NOREPLICAS Not enough good replicas. script: 3f, on @user_script:9."}"#,
            "NOREPLICAS",
        ),
    ] {
        for status in [200, 400, 429] {
            let proxy = Proxy::start(server.url());
            proxy.always(Fault::Answer(status, body), |_| true);
            let redis = redis_at(proxy.url(), TOKEN);
            let message = assert_fails(redis.command(&["PING"]).await, Unavailable);
            assert!(message.contains(words), "{message}");
            let locks = Locks::new(Fair::new(redis));
            assert!(assert_fails(locks.inspect("x").await, Unavailable).contains(words));
        }
    }
}

#[tokio::test]
async fn a_short_token_is_hidden_without_garbling_the_message() {
    let server = RedisServer::start();
    let proxy = Proxy::start(server.url());
    proxy.always(Fault::Answer(404, "the header Bearer e is expired"), |_| {
        true
    });
    let redis = redis_at(proxy.url(), "e");
    let message = assert_fails(redis.command(&["PING"]).await, Unavailable);
    assert!(
        message.ends_with("the header Bearer [token] is expired"),
        "{message}"
    );
}
