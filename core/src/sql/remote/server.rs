//! Where a database is, read from its URL.

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::sql::{Dialect, SqlError, SqlErrorKind};

/// The address and credentials of a PostgreSQL or MySQL database.
#[derive(Clone)]
pub struct Server {
    pub(super) dialect: Dialect,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: String,
    pub(super) tls: bool,
    pub(super) pooled: bool,
}

impl Server {
    /// Reads `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mysql://`.
    ///
    /// TLS is on unless the host is loopback. `?sslmode=require` or `?sslmode=disable` decides
    /// otherwise, and `?pooled=true` declares a pool. No error quotes the URL, which holds a secret.
    pub fn parse(url: &str) -> Result<Self, SqlError> {
        let scheme = url.trim().split("://").next().unwrap_or_default();
        let (dialect, default_port) = match scheme.to_lowercase().as_str() {
            "postgres" | "postgresql" => (Dialect::Postgres, 5432),
            "mysql" => (Dialect::Mysql, 3306),
            _ => return Err(invalid("it must start with postgres:// or mysql://")),
        };
        let url = Url::parse(url.trim()).map_err(|cause| invalid(&format!("{cause}{ENCODE}")))?;
        // A raw /, ? or # in the password ends the authority early and strands its @ further on.
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(invalid(&format!("it has a stray @ or #{ENCODE}")));
        }
        let host = match url.host().ok_or_else(|| invalid("it names no host"))? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let mut server = Self {
            dialect,
            port: url.port().unwrap_or(default_port),
            user: required("user", url.username())?,
            password: decode("password", url.password().unwrap_or_default())?,
            database: required("database", url.path().trim_matches('/'))?,
            tls: !is_loopback(&host),
            pooled: false,
            host,
        };
        for (name, value) in url.query_pairs() {
            server.set(&name.to_lowercase(), &value.to_lowercase())?;
        }
        Ok(server)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), SqlError> {
        match (name, value) {
            ("sslmode" | "ssl-mode" | "ssl", "disable" | "disabled" | "false") => self.tls = false,
            ("sslmode" | "ssl-mode" | "ssl", mode) if TLS_MODES.contains(&mode) => self.tls = true,
            ("sslmode" | "ssl-mode" | "ssl", _) => {
                return Err(invalid(&format!("{name} must be require or disable")));
            }
            ("pooled" | "pgbouncer", "true" | "false") => self.pooled = value == "true",
            ("pooled" | "pgbouncer", _) => {
                return Err(invalid(&format!("{name} must be true or false")));
            }
            ("channel_binding", "prefer" | "disable") => {}
            _ => {
                return Err(invalid(&format!(
                    "the parameter {name} is not supported: remove it (sslmode and pooled are)"
                )));
            }
        }
        Ok(())
    }

    /// Declares that a pool such as Hyperdrive or PgBouncer stands in front, so that nothing may
    /// outlive a transaction.
    #[must_use]
    pub fn behind_pool(mut self) -> Self {
        self.pooled = true;
        self
    }

    /// Turns TLS off, for a hop that is private already, such as the one to Hyperdrive.
    #[must_use]
    pub fn without_tls(mut self) -> Self {
        self.tls = false;
        self
    }

    /// PostgreSQL or MySQL.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The host's name or address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The TCP port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the socket will be upgraded to TLS.
    pub fn uses_tls(&self) -> bool {
        self.tls
    }

    /// Why named locks cannot be used here, if they cannot.
    pub fn named_lock_obstacle(&self) -> Option<&'static str> {
        self.pooled.then_some(
            "a named lock belongs to one connection, and a pool such as Hyperdrive may run each \
             transaction on another: configure a direct URL to the primary",
        )
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            user,
            host,
            port,
            database,
            ..
        } = self;
        write!(formatter, "{user}@{host}:{port}/{database}")
    }
}

const ENCODE: &str = " (percent-encode any / ? # or @ in the password)";

/// How the two servers' own clients spell "use TLS". The certificate is checked under all of them.
const TLS_MODES: [&str; 7] = [
    "true",
    "require",
    "required",
    "verify-ca",
    "verify_ca",
    "verify-full",
    "verify_identity",
];

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

fn required(part: &str, encoded: &str) -> Result<String, SqlError> {
    if encoded.is_empty() {
        return Err(invalid(&format!("it names no {part}")));
    }
    decode(part, encoded)
}

fn decode(part: &str, encoded: &str) -> Result<String, SqlError> {
    match percent_decode_str(encoded).decode_utf8() {
        Ok(text) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(invalid(&format!(
            "its {part} is not text once decoded (write a % as %25)"
        ))),
    }
}

fn invalid(cause: &str) -> SqlError {
    SqlError::new(SqlErrorKind::Other, format!("bad database URL: {cause}"))
}
