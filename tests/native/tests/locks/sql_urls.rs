//! `SqlLease` from nothing but a URL.

use fencepost::ErrorKind::{Busy, Invalid};
use fencepost::Locks;
use fencepost::store::SqlLease;
use fencepost_tests::Database;
use futures_util::future::join_all;

use crate::rig::{assert_fails, patient, try_once};

#[tokio::test]
async fn racing_clients_create_the_table_and_one_gets_the_lock() {
    for database in [Database::postgres(), Database::mysql()] {
        // As pasted from a .env file.
        let url = format!("\"{}\"\r\n", database.url);
        let clients = [(); 8].map(|()| Locks::new(SqlLease::from_url(&url).unwrap()));
        let attempts = join_all(clients.iter().map(|locks| locks.acquire("x", try_once()))).await;
        let (held, refused): (Vec<_>, Vec<_>) = attempts.into_iter().partition(Result::is_ok);
        for attempt in refused {
            assert_fails(attempt, Busy);
        }
        assert_eq!(held.len(), 1);
        assert_eq!(clients[0].list("").await.unwrap(), ["x"]);
        drop(held);
        let next = clients[0].acquire("x", patient()).await.unwrap();
        next.release().await.unwrap();
    }
    let refusal = SqlLease::from_url("redis://:hunter2@host").map(drop);
    assert!(!assert_fails(refusal, Invalid).contains("hunter2"));
}
