//! MySQL's text protocol, on `mysql_common`. It uses neither prepared statements nor
//! multi-statements, since Hyperdrive refuses both.

mod login;
mod packets;
mod reply;

use std::io;

use futures_util::FutureExt;
use futures_util::future::try_join;
use mysql_common::constants::Command;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

pub use reply::decode_mysql_reply;

use self::packets::{Inbox, frame, send};
use self::reply::ReplyParser;
use super::driver::{
    Access, Bounded, Driver, Failure, LockKey, Outcome, Reply, fill, idle_limit_ms, outcome,
    unavailable,
};
use super::uncached::uncached;
use super::{Server, Socket};
use crate::platform::BoxFuture;
use crate::sql::{SqlError, Statement, Value};

/// Strict, so that a `NULL` or an overlong value is refused, and never coerced.
const SETTINGS: &str = "SET NAMES utf8mb4, \
    sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES,NO_ENGINE_SUBSTITUTION'";

struct Mysql {
    socket: Box<dyn Socket>,
    inbox: Inbox,
    /// A pool keeps no settings between transactions, and promises nothing about pipelining.
    pooled: bool,
}

pub(super) async fn log_in(
    socket: Box<dyn Socket>,
    server: &Server,
) -> Result<Box<dyn Driver>, SqlError> {
    let (socket, inbox) = login::log_in(socket, server).await?;
    let mut mysql = Mysql {
        socket,
        inbox,
        pooled: server.pooled,
    };
    if server.pooled {
        mysql.refuse_dirty_reads().await?;
    } else {
        // Should a transaction fail to start, the statements sent behind it still commit nothing.
        (mysql.ask(&format!("{SETTINGS}, autocommit = 0"))).await?;
    }
    Ok(Box::new(mysql))
}

impl Mysql {
    /// A pool loses the isolation level, since it has to be set before the transaction that would
    /// pin a connection. So the server's default applies.
    async fn refuse_dirty_reads(&mut self) -> Result<(), SqlError> {
        // MySQL and MariaDB name the variable differently.
        let levels = self.ask("SHOW VARIABLES LIKE 't%_isolation'").await?;
        if levels
            .iter()
            .any(|row| row.text(1) == Ok("READ-UNCOMMITTED"))
        {
            return Err(unavailable(
                "behind a pool the server's own isolation level applies, and READ UNCOMMITTED \
                 shows writes that never happen: make it READ COMMITTED or stricter",
            ));
        }
        Ok(())
    }

    async fn ask(&mut self, sql: &str) -> Reply {
        match self.run(&[Statement::read(sql)]).await {
            Ok(mut results) => Ok(results.pop().unwrap_or_default()),
            Err(Failure::Refused { error, .. }) => Err(error),
            Err(Failure::Broken(cause)) => Err(unavailable(cause)),
        }
    }

    /// Sends all of `statements` at once, and adds their replies to `replies`.
    async fn pipeline(
        &mut self,
        statements: &[Statement],
        replies: &mut Vec<Reply>,
    ) -> io::Result<()> {
        let queries: Vec<u8> = (statements.iter())
            .flat_map(|statement| query(statement, self.pooled))
            .collect();
        // Reading while writing keeps two full socket buffers from blocking each other.
        let (mut reader, mut writer) = tokio::io::split(&mut self.socket);
        let read = async {
            for _ in statements {
                replies.push(read_reply(&mut reader, &mut self.inbox).await?);
            }
            Ok(())
        };
        try_join(send(&mut writer, &queries), read).await.map(drop)
    }
}

impl Driver for Mysql {
    fn run<'a>(&'a mut self, statements: &'a [Statement]) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut replies = Vec::new();
            let at_once = if self.pooled {
                1
            } else {
                statements.len().max(1)
            };
            for group in statements.chunks(at_once) {
                self.pipeline(group, &mut replies)
                    .await
                    .map_err(Failure::broken)?;
                if replies.iter().any(Result::is_err) {
                    break;
                }
            }
            outcome(replies)
        })
    }

    fn is_closed(&mut self) -> bool {
        // All that a server says unasked is why it is hanging up.
        !self.inbox.is_empty() || self.socket.read_u8().now_or_never().is_some()
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if send(&mut self.socket, &frame(0, &[Command::COM_QUIT as u8]))
                .await
                .is_ok()
            {
                self.socket.shutdown().await.ok();
            }
        })
    }

    fn refusal_aborts(&self) -> bool {
        false
    }

    fn awaits_begin(&self, _: Access) -> bool {
        // Autocommit is off, or else a pool is sent one statement at a time.
        false
    }

    fn begin(&self, access: Access, wait_ms: u64) -> Vec<Statement> {
        let (isolation, start) = match access {
            Access::Snapshot => ("REPEATABLE READ", "START TRANSACTION READ ONLY"),
            Access::Write => ("READ COMMITTED", "START TRANSACTION"),
        };
        let wait_s = wait_ms.div_ceil(1000);
        let mut settings = format!("{SETTINGS}, innodb_lock_wait_timeout = {wait_s}");
        if access == Access::Write {
            settings += &format!(", wait_timeout = {}", idle_limit_ms(wait_ms).div_ceil(1000));
        }
        // A deadlock ends the transaction, and what is pipelined behind it must not commit by itself.
        // The login has said so too, but a pool that nobody declared may have forgotten.
        if !self.pooled {
            settings += ", autocommit = 0";
        }
        vec![
            Statement::read(format!("SET TRANSACTION ISOLATION LEVEL {isolation}")),
            Statement::read(start),
            Statement::read(settings),
        ]
    }

    fn lift_idle_limit(&self) -> Option<Statement> {
        (!self.pooled).then(|| Statement::read("SET wait_timeout = DEFAULT"))
    }

    fn bounded(&self, select: &Statement, wait_ms: u64) -> Bounded {
        let mut statement = select.clone();
        if let Some(rest) = select.sql.trim_start().strip_prefix("SELECT ") {
            // Only MariaDB reads the first comment, and only MySQL the second.
            let (seconds, ms) = (wait_ms / 1000, wait_ms % 1000);
            statement.sql = format!(
                "/*M! SET STATEMENT max_statement_time = {seconds}.{ms:03} FOR */ \
                 SELECT /*+ MAX_EXECUTION_TIME({wait_ms}) */ {rest}"
            );
        }
        Bounded {
            before: None,
            statement,
            after: None,
        }
    }

    fn lock(&self, key: &LockKey, wait_ms: u64) -> Statement {
        let wait_s = wait_ms.div_ceil(1000);
        Statement::write(format!(
            "SELECT GET_LOCK('fencepost:{}', {wait_s})",
            hex(key)
        ))
    }

    fn unlock(&self, key: &LockKey) -> Statement {
        Statement::write(format!("SELECT RELEASE_LOCK('fencepost:{}')", hex(key)))
    }
}

async fn read_reply(reader: &mut (impl AsyncRead + Unpin), inbox: &mut Inbox) -> io::Result<Reply> {
    let mut parser = ReplyParser::default();
    loop {
        if let Some(reply) = parser.feed(&inbox.receive(reader).await?)? {
            return Ok(reply);
        }
    }
}

fn query(statement: &Statement, pooled: bool) -> Vec<u8> {
    let sql = fill(statement, |_, value| literal(value));
    let sql = if pooled { uncached(sql) } else { sql };
    frame(0, &[&[Command::COM_QUERY as u8], sql.as_bytes()].concat())
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Int(number) => number.to_string(),
        // Only a backslash reads differently by sql_mode. Without one, text stays text even if a
        // pool has lost the setting.
        Value::Text(text) if text.contains('\\') => format!("_utf8mb4 X'{}'", hex(text.as_bytes())),
        Value::Text(text) => mysql_common::Value::from(text).as_sql(true),
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
