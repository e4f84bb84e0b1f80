//! Stands between the service and a real database: counts, delays and loses batches, and moves
//! the database's clock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Tap {
    pub loads: AtomicUsize,
    pub commits: AtomicUsize,
    /// The most statements that one call had.
    pub longest_batch: AtomicUsize,
    /// A commit that carries this text is refused, as by a trigger.
    pub poison: Mutex<Option<&'static str>>,
    /// The commits that were [`Mishap::Astray`].
    pub astray: Mutex<Vec<Vec<Statement>>>,
    clock_ahead_ms: AtomicI64,
    mishaps: Mutex<VecDeque<Mishap>>,
    load_pause: Mutex<Option<Arc<Pause>>>,
    is_down: Mutex<bool>,
}

/// What happens to a commit.
pub enum Mishap {
    Paused(Arc<Pause>),
    ReplyPaused(Arc<Pause>),
    ReplyLost,
    /// Its reply is lost, and the database is gone from then on.
    ReplyLostInOutage,
    /// After a pause, the connection breaks with the commit still on its way.
    Astray(Arc<Pause>),
}

#[derive(Default)]
pub struct Pause {
    pub reached: Notify,
    pub resume: Notify,
}

impl Pause {
    async fn wait(&self) {
        self.reached.notify_one();
        self.resume.notified().await;
    }
}

impl Tap {
    pub fn next_commit(&self, mishap: Mishap) {
        self.mishaps.lock().unwrap().push_back(mishap);
    }

    pub fn pause_next_load(&self) -> Arc<Pause> {
        let mut pause = self.load_pause.lock().unwrap();
        pause.insert(Arc::default()).clone()
    }

    pub fn pause_next_commit(&self) -> Arc<Pause> {
        let pause = Arc::<Pause>::default();
        self.next_commit(Mishap::Paused(pause.clone()));
        pause
    }

    pub fn pause_after_next_commit(&self) -> Arc<Pause> {
        let pause = Arc::<Pause>::default();
        self.next_commit(Mishap::ReplyPaused(pause.clone()));
        pause
    }

    pub fn pass_seconds(&self, seconds: i64) {
        self.clock_ahead_ms.fetch_add(seconds * 1000, Relaxed);
    }

    pub fn set_down(&self, is_down: bool) {
        *self.is_down.lock().unwrap() = is_down;
    }

    /// The loads and the commits since the last call.
    pub fn take_counts(&self) -> (usize, usize) {
        (self.loads.swap(0, Relaxed), self.commits.swap(0, Relaxed))
    }
}

pub struct Tapped(pub Arc<Tap>, pub Arc<dyn Sql>);

impl Tapped {
    async fn commit(&self, batch: Vec<Statement>) -> Result<Vec<Rows>, SqlError> {
        let Self(tap, sql) = self;
        tap.commits.fetch_add(1, Relaxed);
        let poison = *tap.poison.lock().unwrap();
        let is_poison = |value: &Value| match (value, poison) {
            (Value::Text(text), Some(poison)) => text.contains(poison),
            _ => false,
        };
        if batch.iter().flat_map(|step| &step.params).any(is_poison) {
            return Err(SqlError::new(SqlErrorKind::Other, "a trigger refused it"));
        }
        let mishap = tap.mishaps.lock().unwrap().pop_front();
        match mishap {
            None => return sql.batch(&batch).await,
            Some(Mishap::Paused(pause)) => {
                pause.wait().await;
                return sql.batch(&batch).await;
            }
            Some(Mishap::ReplyPaused(pause)) => {
                let reply = sql.batch(&batch).await;
                pause.wait().await;
                return reply;
            }
            Some(Mishap::Astray(pause)) => {
                tap.astray.lock().unwrap().push(batch);
                pause.wait().await;
            }
            Some(lost) => {
                sql.batch(&batch).await?;
                tap.set_down(matches!(lost, Mishap::ReplyLostInOutage));
            }
        }
        Err(SqlError::new(SqlErrorKind::OutcomeUnknown, "no reply"))
    }
}

impl Sql for Tapped {
    fn dialect(&self) -> Dialect {
        self.1.dialect()
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            if *self.0.is_down.lock().unwrap() {
                return Err(SqlError::new(SqlErrorKind::Unavailable, "it is down"));
            }
            self.0.longest_batch.fetch_max(batch.len(), Relaxed);
            let (clock, mut batch) = (self.dialect().now_ms(), batch.to_vec());
            let moved = format!("({clock} + {})", self.0.clock_ahead_ms.load(Relaxed));
            for statement in &mut batch {
                statement.sql = statement.sql.replace(clock, &moved);
            }
            if batch.iter().any(|statement| statement.writes) {
                return self.commit(batch).await;
            }
            self.0.loads.fetch_add(1, Relaxed);
            let pause = self.0.load_pause.lock().unwrap().take();
            if let Some(pause) = pause {
                pause.wait().await;
            }
            self.1.batch(&batch).await
        })
    }
}
