//! The text that today's build stores and sends. Later builds must read it, so none of it may change.

use fencepost::queue::{Operation, Queue};
use fencepost::sql::Statement;
use fencepost::store::Memory;
use fencepost::{ErrorKind, Locks};

use crate::rig::{Kind, Rig, assert_fails, patient};

const OPERATIONS: [&str; 7] = [
    r#"{"acquire":{"owner":"a","round":1,"lease_ms":9000,"capacity":1,"steal":false,"enqueue":true,"patience_ms":0}}"#,
    r#"{"acquire":{"owner":"b","round":1,"lease_ms":8000,"capacity":1,"steal":true,"enqueue":true,"patience_ms":0,"label":"web 3"}}"#,
    r#"{"acquire":{"owner":"c","round":2,"lease_ms":7000,"capacity":3,"steal":false,"enqueue":true,"patience_ms":5}}"#,
    r#"{"transfer":{"owner":"b","successor":"d","fence":1000001,"lease_ms":8500}}"#,
    r#"{"renew":{"owner":"d","fence":1000001,"lease_ms":0}}"#,
    r#"{"release":{"owner":"e","tombstone_ms":2000,"is_resend":true,"used_fence":1000005}}"#,
    r#""inspect""#,
];
const OUTCOMES: [&str; 7] = [
    r#"{"attempt":{"granted":{"fence":1000000,"valid_ms":9000}}}"#,
    r#"{"attempt":{"granted":{"fence":1000001,"valid_ms":8000}}}"#,
    r#"{"attempt":{"wait":{"ahead":0,"expires_in_ms":8000,"store_now_ms":1000}}}"#,
    r#"{"held":true}"#,
    r#"{"held":true}"#,
    r#"{"held":true}"#,
    r#"{"status":{"holders":[{"mode":"exclusive","fence":1000001,"expires_in_ms":8500,"held_for_ms":0,"label":"web 3"}],"waiting":1}}"#,
];
const HEADER: &str = "2\t1000005\t1\t0";
const RECORDS: [&str; 5] = [
    "a\tT\t40000\t1",
    "b\tT\t31000\t0",
    "c\tW\t1\t3\t7000\t1000\t",
    "d\tG\t1000001\t1\t1000\t9500\tweb 3",
    "e\tT\t3000\t0",
];

fn assert_stored_as_pinned(queue: &Queue) {
    assert_eq!(queue.header(), HEADER);
    let records = queue.owners().filter_map(|owner| queue.record(owner));
    assert_eq!(Vec::from_iter(records), RECORDS);
}

#[test]
fn operations_outcomes_and_records_keep_their_text() {
    let mut queue = Queue::default();
    for (text, expected) in OPERATIONS.into_iter().zip(OUTCOMES) {
        let operation: Operation = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&operation).unwrap(), text);
        let outcome = queue.apply(&operation, 1_000_000).outcome;
        assert_eq!(serde_json::to_string(&outcome).unwrap(), expected);
    }
    assert_stored_as_pinned(&queue);
    assert_stored_as_pinned(&Queue::from_records(HEADER, RECORDS.into_iter()).unwrap());
}

#[test]
fn a_later_format_or_a_damaged_record_is_not_taken_for_a_free_lock() {
    assert!(Queue::from_records("3\t1\t1\t0", [].into_iter()).is_none());
    for record in ["d\tG\t1000001", "d\tX\t1\t1", "d\tT\tsoon\t0", ""] {
        assert!(Queue::from_records(HEADER, [record].into_iter()).is_none());
    }
}

#[tokio::test]
async fn a_lease_string_keeps_its_fields() {
    // {"lease_ms":300000,"capacity":1,"renew":true,"single_use":[{"name":"x","owner":"o","round":1,"fence":7}]}
    const LEASE: &str = "eyJsZWFzZV9tcyI6MzAwMDAwLCJjYXBhY2l0eSI6MSwicmVuZXciOnRydWUsInNpbmdsZV91c2UiOlt7Im5hbWUiOiJ4Iiwib3duZXIiOiJvIiwicm91bmQiOjEsImZlbmNlIjo3fV19";
    let locks = Locks::new(Memory::new());
    let message = assert_fails(locks.resume(LEASE).await, ErrorKind::Lost);
    assert!(message.contains("\"x\""));
    let written = locks.acquire("x", patient()).await.unwrap().detach();
    assert_eq!(written[..100], LEASE[..100]);
}

/// Taking it over would end the lease of its holder, who reads only format 1.
#[tokio::test]
async fn a_look_leaves_a_queue_in_format_1_as_it_is() {
    const FAR_MS: u64 = 4_000_000_000_000;
    let text =
        format!("7\nG a 1 7 {FAR_MS} 0\nW b 1 9000 {FAR_MS} channel\nW dead 1 9000 5 channel");
    let line = format!("{FAR_MS} {}\n", OPERATIONS[0]);
    for kind in [Kind::Fair, Kind::Postgres] {
        let rig = Rig::start(kind).await;
        if let Some(sql) = &rig.sql {
            let insert = format!("INSERT INTO fencepost_locks VALUES ('x', 'e', '', ?, {FAR_MS})");
            sql.query(Statement::write(insert).bind(&line))
                .await
                .unwrap();
        } else {
            rig.redis[0]
                .command(&["SET", "fencepost:queue:x", &text])
                .await;
        }
        let status = rig.client().inspect("x").await.unwrap();
        assert_eq!(
            (status.holders.len(), status.waiting),
            (1, Some(rig.redis.len() as u32))
        );
        assert_eq!(rig.client().list("x").await.unwrap(), ["x"]);
        if let Some(sql) = &rig.sql {
            let select = Statement::read("SELECT journal FROM fencepost_locks WHERE name = 'x'");
            assert_eq!(sql.query(select).await.unwrap()[0].text(0).unwrap(), line);
        } else {
            assert_eq!(
                rig.redis[0].command(&["GET", "fencepost:queue:x"]).await,
                text
            );
        }
    }
}
