//! The Redis client by itself.

use std::time::Duration;

use fencepost::ErrorKind::{Invalid, OutcomeUnknown, Unavailable};
use fencepost::Locks;
use fencepost::redis::{Event, Redis, Script};
use fencepost::store::{Fair, SingleKey};
use fencepost_tests::{RedisServer, TOKEN};
use futures_util::StreamExt;
use serde_json::json;

use crate::rig::{assert_fails, patient};

#[tokio::test]
async fn runs_commands_pipelines_transactions_scripts_and_subscriptions() {
    let server = RedisServer::start();
    // As pasted from a .env file.
    let pasted = |url: &str| format!("\"{url}/\"\r\n");
    run_each_kind_of_call(Redis::new(&pasted(server.url()), TOKEN).unwrap()).await;
    run_each_kind_of_call(Redis::from_url(&pasted(&server.tcp_url())).unwrap()).await;
}

async fn run_each_kind_of_call(redis: Redis) {
    assert_eq!(redis.command(&["SET", "k", "é\"\n"]).await.unwrap(), "OK");
    assert!(
        redis
            .command(&["SET", "k", "v", "NX"])
            .await
            .unwrap()
            .is_null()
    );

    let commands: &[&[&str]] = &[&["INCR", "k"], &["GET", "k"]];
    for mut replies in [
        redis.pipeline(commands).await.unwrap(),
        redis.transaction(commands).await.unwrap(),
    ] {
        assert_eq!(replies.pop().unwrap().unwrap(), "é\"\n");
        assert!(assert_fails(replies.pop().unwrap(), Invalid).contains("integer"));
    }

    let script = Script::new("return {KEYS[1], ARGV[1]}");
    assert_eq!(
        redis.eval(&script, &["a"], &["b"]).await.unwrap(),
        json!(["a", "b"])
    );

    let mut events = redis.subscribe("news, mostly").await.unwrap();
    assert_eq!(events.next().await, Some(Event::Subscribed));
    redis
        .command(&["PUBLISH", "news, mostly", "a,b"])
        .await
        .unwrap();
    assert_eq!(events.next().await, Some(Event::Message("a,b".into())));
}

#[tokio::test]
async fn keeps_bad_addresses_refusals_and_silence_apart() {
    for (url, cause) in [
        ("rediss://default:hunter2@host", "REST"),
        ("host", "https://"),
    ] {
        let message = assert_fails(Redis::new(url, TOKEN).map(drop), Invalid);
        assert!(message.contains(cause) && !message.contains("hunter2"));
    }
    let server = RedisServer::start();
    let stranger = Redis::new(server.url(), "wrong").unwrap();
    assert_fails(stranger.command(&["PING"]).await, Unavailable);

    server.pause();
    let hasty = Redis::new(server.url(), TOKEN)
        .unwrap()
        .timeout(Duration::from_millis(50));
    assert_fails(hasty.command(&["PING"]).await, OutcomeUnknown);
}

#[tokio::test]
async fn locks_declare_their_keys_under_key_locking_and_keep_to_their_prefix() {
    let server = RedisServer::start();
    let redis = Redis::new(server.url(), TOKEN)
        .unwrap()
        .key_locking(true)
        .lock_prefix("shop:");
    let spin = Locks::new(SingleKey::spin(redis.clone()));
    let pubsub = Locks::new(SingleKey::pubsub(redis.clone()));
    for (name, locks) in [
        ("a", spin),
        ("b", pubsub),
        ("c", Locks::new(Fair::new(redis))),
    ] {
        let guard = locks.acquire(name, patient()).await.unwrap();
        let keys = server.command(&["KEYS", "*"]).await;
        let keys = Vec::from_iter(keys.as_array().unwrap().iter().map(|k| k.as_str().unwrap()));
        assert!(keys.iter().all(|key| key.starts_with("shop:")));
        assert!(keys.iter().any(|key| key.ends_with(&format!(":{name}"))));
        guard.release().await.unwrap();
    }
}
