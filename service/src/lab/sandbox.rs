//! Sandboxes: private, short-lived tenants that choose their own strategy and database.

use std::sync::Arc;

use fencepost::Runtime;
use fencepost::sql::{Dialect, Row, Sql, Statement, Value, placeholders};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::limits::{DEFAULT_WAIT_MS, LEASE_MS, WAIT_MS, WORK_MS};
use crate::settings::{DatabaseKind, Settings, Strategy, Tenant};
use crate::value::{Code, Error, Result, Time, Whole};

const SELECT: &str = "SELECT tenant, settings, instances, expires_at FROM sandboxes";
/// How long after its end a sandbox may still have a write in flight.
const GRACE_MS: i64 = 2 * WAIT_MS;
/// D1 takes 100 parameters a statement.
const REMOVED_TOGETHER: usize = 100;

type WorkMs = Whole<0, WORK_MS>;
type LeaseMs = Whole<10, LEASE_MS>;
type WaitMs = Whole<0, WAIT_MS>;
type Instances = Whole<1, 2>;

/// Opens a sandbox.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSandbox {
    pub strategy: Strategy,
    /// `d1` unless given.
    #[serde(default, deserialize_with = "database_or_default")]
    #[schema(value_type = Option<DatabaseKind>)]
    pub database: DatabaseKind,
    /// A pause between load and commit that stands for business logic. 0 unless given.
    #[serde(default, deserialize_with = "crate::value::optional")]
    #[schema(inline)]
    pub work_ms: Option<WorkMs>,
    /// The lease of each lock: 10,000 unless given, or a third of `work_ms` for `expired-lease`.
    #[serde(default, deserialize_with = "crate::value::optional")]
    #[schema(inline)]
    pub lease_ms: Option<LeaseMs>,
    /// How long a write waits for its keys. 10,000 unless given.
    #[serde(default, deserialize_with = "crate::value::optional")]
    #[schema(inline)]
    pub wait_ms: Option<WaitMs>,
    /// How many isolates share its requests. 1 unless given.
    #[serde(default, deserialize_with = "crate::value::optional")]
    #[schema(inline)]
    pub instances: Option<Instances>,
}

fn database_or_default<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<DatabaseKind, D::Error> {
    crate::value::optional(deserializer).map(Option::unwrap_or_default)
}

/// The way into a sandbox.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SandboxToken {
    pub token: String,
    pub expires_at: Time,
}

/// A sandbox, as it was asked for.
#[derive(Clone, Debug)]
pub struct Sandbox {
    pub tenant: Tenant,
    pub settings: Settings,
    pub instances: u8,
    pub expires_at: Time,
}

/// What sandboxes may use. `None` is no cap.
#[derive(Clone, Copy, Debug)]
pub struct SandboxCaps {
    /// How many may be open at once.
    pub open: Option<u32>,
    /// How many requests each may make.
    pub requests: Option<u32>,
    pub life_ms: u64,
}

/// The list of sandboxes. It is in one database, wherever their data is.
pub struct Sandboxes {
    pub sql: Arc<dyn Sql>,
    pub runtime: Arc<dyn Runtime>,
    pub caps: SandboxCaps,
}

impl NewSandbox {
    fn settings(&self) -> Settings {
        Settings {
            strategy: self.strategy,
            database: self.database,
            work_ms: self.work_ms.map_or(0, |ms| ms.get() as u64),
            lease_ms: self.lease_ms.map(|ms| ms.get() as u64),
            wait_ms: self.wait_ms.map_or(DEFAULT_WAIT_MS, |ms| ms.get() as u64),
            call_budget: None,
        }
    }
}

impl Sandbox {
    fn stored(row: &Row) -> Result<Self> {
        Ok(Self {
            tenant: Tenant::stored(row.text(0)?),
            settings: serde_json::from_str(row.text(1)?)?,
            instances: row.int(2)? as u8,
            expires_at: Time::from_ms(row.int(3)?),
        })
    }
}

impl Sandboxes {
    /// How the token of every sandbox starts.
    pub const TOKEN_PREFIX: &str = "sandbox_";

    /// Opens a sandbox, unless too many are open.
    pub async fn create(&self, request: &NewSandbox) -> Result<SandboxToken> {
        let secret = [self.runtime.unique_id(), self.runtime.unique_id()].concat();
        let token = format!("{}{secret}", Self::TOKEN_PREFIX);
        let expires_at = Time::from_ms(self.now_ms() + self.caps.life_ms as i64);
        let insert = Statement::write(
            "INSERT INTO sandboxes (tenant, settings, instances, expires_at, requests) \
             SELECT ?, ?, ?, ?, 0 \
             FROM (SELECT COUNT(*) AS total FROM sandboxes WHERE expires_at > ?) AS live \
             WHERE live.total < ?",
        )
        .bind(Tenant::sandbox(&token).as_str())
        .bind(crate::value::json(&request.settings()))
        .bind(request.instances.map_or(1, Whole::get))
        .bind(expires_at)
        .bind(self.now_ms())
        .bind(i64::from(self.caps.open.unwrap_or(u32::MAX)));
        if self.sql.query(insert).await?.changed == 0 {
            let detail = "too many sandboxes are open; try again when one has ended";
            return Err(Error::new(Code::RateLimited, detail));
        }
        Ok(SandboxToken { token, expires_at })
    }

    /// The live sandbox that `token` opens.
    pub async fn find(&self, token: &str) -> Result<Sandbox> {
        let select = Statement::read(format!("{SELECT} WHERE tenant = ? AND expires_at > ?"));
        let select = select.bind(Tenant::sandbox(token).as_str());
        let found = self.sql.query(select.bind(self.now_ms())).await?;
        let detail = "the sandbox has expired, or never existed: open a new one";
        let unknown = || Error::new(Code::Unauthorized, detail);
        Sandbox::stored(found.first().ok_or_else(unknown)?)
    }

    /// Counts `cost` requests against a sandbox's cap, provided that `room` more fit under it.
    pub async fn charge(&self, tenant: &Tenant, cost: u32, room: u32) -> Result<()> {
        let Some(most) = self.caps.requests else {
            return Ok(());
        };
        let update = Statement::write(
            "UPDATE sandboxes SET requests = requests + ? WHERE tenant = ? AND requests <= ?",
        )
        .bind(i64::from(cost))
        .bind(tenant.as_str())
        .bind(i64::from(most) - i64::from(room));
        if self.sql.query(update).await?.changed == 0 {
            let detail =
                format!("this sandbox has too few of its {most} requests left; open another");
            return Err(Error::new(Code::RateLimited, detail));
        }
        Ok(())
    }

    /// Up to `most` of those that have ended. They are drawn at random, so that some which cannot be
    /// removed do not keep the rest.
    pub async fn ended(&self, most: u32) -> Result<Vec<Sandbox>> {
        let random = match self.sql.dialect() {
            Dialect::Mysql => "RAND()",
            _ => "random()",
        };
        let select = format!("{SELECT} WHERE expires_at <= ? ORDER BY {random} LIMIT {most}");
        let select = Statement::read(select).bind(self.now_ms() - GRACE_MS);
        let rows = self.sql.query(select).await?;
        rows.iter().map(Sandbox::stored).collect()
    }

    /// Deletes the rows that `sandboxes` have in `data`, and then the sandboxes.
    pub async fn remove(&self, sandboxes: &[Sandbox], data: &dyn Sql) -> Result<()> {
        for some in sandboxes.chunks(REMOVED_TOGETHER) {
            let tenants = Vec::from_iter(some.iter().map(|it| Value::from(it.tenant.as_str())));
            let theirs = format!("tenant IN ({})", placeholders(tenants.len()));
            crate::sweep::everything(data, &theirs, &tenants).await?;
            let delete = Statement::write(format!("DELETE FROM sandboxes WHERE {theirs}"));
            self.sql.query(delete.bind_all(tenants)).await?;
        }
        Ok(())
    }

    fn now_ms(&self) -> i64 {
        self.runtime.now_ms() as i64 - self.runtime.ahead_ms() as i64
    }
}
