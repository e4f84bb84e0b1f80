//! sqlx's own transactions, guarded by `Lease::fencing`, on PostgreSQL and MySQL.
//!
//! A holder is paused before each step in turn, and loses its lock. The next holder reads. The first
//! then runs to its end, and only after that does the second write.
#![cfg(test)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fencepost::sql::Dialect;
use fencepost::store::Memory;
use fencepost::{Locks, Options};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Stamp,
    Begin,
    Read,
    Write,
    Check,
    Commit,
    Release,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Increment,
    Seat,
    Ledger,
}

const SHORT_LEASE: Duration = Duration::from_millis(500);

/// The server ends when the child's input closes.
fn start(kind: &str) -> (Child, String) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/server");
    let mut command = Command::new(script);
    let command = command.arg(kind).stdin(Stdio::piped());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let ready = lines.next().expect("the server starts").unwrap();
    (child, ready.rsplit(' ').next().unwrap().into())
}

macro_rules! on_server {
    ($server:ident, $Pool:ty, $dialect:expr) => {
        mod $server {
            use super::*;

            /// Gives whether it wrote.
            async fn transact(
                (locks, options): (&Locks, Options),
                pool: &$Pool,
                (case, id): (Case, usize),
                before: impl AsyncFn(Step),
            ) -> Result<bool, Box<dyn std::error::Error>> {
                let guard = locks.acquire(format!("account:{id}"), options).await?;
                let fencing = guard.fencing($dialect)?;
                let [stamp, check] = [&fencing.stamp, &fencing.check].map(|it| {
                    it.params
                        .iter()
                        .fold(sqlx::query(&it.sql), |q, p| q.bind(p))
                });

                before(Step::Stamp).await;
                stamp.execute(pool).await?;
                before(Step::Begin).await;
                let mut tx = pool.begin().await?;
                before(Step::Read).await;
                let select = state(id);
                let (balance, entries): (i64, i64) =
                    sqlx::query_as(&select).fetch_one(&mut *tx).await?;
                before(Step::Write).await;
                let writes = writes(case, id, balance, entries);
                for write in &writes {
                    sqlx::query(write).execute(&mut *tx).await?;
                }
                before(Step::Check).await;
                check.execute(&mut *tx).await?;
                before(Step::Commit).await;
                tx.commit().await?;
                before(Step::Release).await;
                Ok(!writes.is_empty())
            }

            async fn overtake(pool: &$Pool, job: (Case, usize), pause: Step, is_wiped: bool) {
                let (case, id) = job;
                let open = format!("INSERT INTO accounts VALUES ({id}, 0)");
                sqlx::query(&open).execute(pool).await.unwrap();
                let (locks, after_wipe) = (Locks::new(Memory::new()), Locks::new(Memory::new()));
                let (next_locks, options) = match is_wiped {
                    true => (&after_wipe, Options::new()),
                    false => (&locks, Options::new().lease(SHORT_LEASE).renew(false)),
                };
                // The check's row lock keeps the next stamp out. Only PostgreSQL ends the wait.
                let keeps_out = pause == Step::Commit && (is_wiped || $dialect == Dialect::Mysql);
                let wake_at = if keeps_out { Step::Stamp } else { Step::Write };
                let [paused, woken, ended] = [(); 3].map(|()| Notify::new());

                let first = async {
                    let before = async |step| {
                        if step == pause {
                            paused.notify_one();
                            woken.notified().await;
                        }
                    };
                    let outcome = transact((&locks, options), pool, job, before).await;
                    ended.notify_one();
                    outcome
                };
                let second = async {
                    paused.notified().await;
                    // A store in memory counts its fences in milliseconds.
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    let before = async |step| {
                        if step == wake_at {
                            woken.notify_one();
                        }
                        if step == Step::Write {
                            ended.notified().await;
                        }
                    };
                    transact((next_locks, Options::new()), pool, job, before).await
                };
                let (first, second) = tokio::join!(first, second);

                let what = format!("{case:?} at {pause:?}, wiped: {is_wiped}, told {first:?}");
                let writers = i64::from(matches!(first, Ok(true))) + i64::from(second.unwrap());
                let expected = match case {
                    Case::Increment => (writers, 0),
                    Case::Seat => (0, 1),
                    Case::Ledger => (-100 * writers, writers),
                };
                let select = state(id);
                let found: (i64, i64) = sqlx::query_as(&select).fetch_one(pool).await.unwrap();
                assert_eq!(found, expected, "{what}");
                assert_eq!(first.is_ok(), keeps_out || pause == Step::Release, "{what}");
            }

            #[tokio::test]
            async fn a_holder_that_is_paused_at_each_step_in_turn() {
                use Step::*;
                let (mut server, url) = start(stringify!($server));
                let pool = <$Pool>::connect(&url).await.unwrap();
                for create in [
                    "CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)",
                    "CREATE TABLE entries (account INT)",
                    Locks::schema($dialect),
                ] {
                    sqlx::query(create).execute(&pool).await.unwrap();
                }
                let mut ids = 0..;
                for is_wiped in [true, false] {
                    for case in [Case::Increment, Case::Seat, Case::Ledger] {
                        for pause in [Stamp, Begin, Read, Write, Check, Commit, Release] {
                            overtake(&pool, (case, ids.next().unwrap()), pause, is_wiped).await;
                        }
                    }
                }
                server.wait().unwrap();
            }
        }
    };
}

on_server!(postgres, sqlx::PgPool, Dialect::Postgres);
on_server!(mysql, sqlx::MySqlPool, Dialect::Mysql);

/// Selects the account's balance, and how many entries it has.
fn state(id: usize) -> String {
    format!(
        "SELECT balance, (SELECT COUNT(*) FROM entries WHERE account = {id}) \
         FROM accounts WHERE id = {id}"
    )
}

fn writes(case: Case, id: usize, balance: i64, entries: i64) -> Vec<String> {
    let update = |to: i64| format!("UPDATE accounts SET balance = {to} WHERE id = {id}");
    let insert = format!("INSERT INTO entries VALUES ({id})");
    match case {
        Case::Increment => vec![update(balance + 1)],
        Case::Seat if entries > 0 => vec![],
        Case::Seat => vec![insert],
        Case::Ledger => vec![update(balance - 100), insert],
    }
}
