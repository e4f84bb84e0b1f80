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
    pub(super) prepares: bool,
    pub(super) root_certificates: Option<String>,
}

impl Server {
    /// Reads `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mysql://`.
    ///
    /// TLS is on unless the host is loopback. `?sslmode=require` or `?sslmode=disable` decides
    /// otherwise, `?sslrootcert=FILE` names the authorities to trust, and `?pooled=true` declares a
    /// pool. No error quotes the URL, which holds a secret.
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
        let port = url.port().unwrap_or(default_port);
        let mut server = Self {
            dialect,
            port,
            user: required("user", url.username())?,
            password: decode("password", url.password().unwrap_or_default())?,
            database: required("database", url.path().trim_matches('/'))?,
            tls: !is_loopback(&host),
            pooled: is_known_pool(&host, port),
            prepares: false,
            root_certificates: None,
            host,
        };
        let mut needs_tls = None;
        let mut tls = None;
        for (name, value) in url.query_pairs() {
            let name = name.to_lowercase();
            match (name.as_str(), value.to_lowercase().as_str()) {
                ("sslmode" | "ssl-mode" | "ssl", mode) => tls = Some(asks_for_tls(&name, mode)?),
                ("sslrootcert" | "ssl-ca", "" | "system") => {}
                ("sslrootcert" | "ssl-ca", _) => {
                    server.root_certificates = Some(value.into_owned());
                    needs_tls = Some(name);
                }
                // Binding exposes an impostor to clients that do not check the certificate. This one
                // always does, and a Worker's socket could not show it the certificate to bind to.
                ("channel_binding", "require") => needs_tls = Some(name),
                ("channel_binding", "prefer" | "disable") => {}
                ("pooled" | "pgbouncer", flag @ ("true" | "false")) => {
                    server.pooled = flag == "true"
                }
                ("pooled" | "pgbouncer", _) => {
                    return Err(invalid(&format!("{name} must be true or false")));
                }
                _ => {
                    return Err(invalid(&format!(
                        "the parameter {name} is not supported: remove it (sslmode, sslrootcert \
                         and pooled are)"
                    )));
                }
            }
        }
        if let (Some(name), Some(false)) = (&needs_tls, tls) {
            return Err(invalid(&format!(
                "{name} needs TLS, and sslmode turns it off"
            )));
        }
        server.tls = tls.unwrap_or(server.tls || needs_tls.is_some());
        Ok(server)
    }

    /// Declares that a pool such as Hyperdrive or PgBouncer stands in front, so that nothing may
    /// outlive a transaction.
    #[must_use]
    #[doc(hidden)]
    pub fn behind_pool(mut self) -> Self {
        self.pooled = true;
        self
    }

    /// Has a busy connection to PostgreSQL prepare its statements, unless it finds a pool in the way.
    /// That look costs each login a round trip.
    #[must_use]
    #[doc(hidden)]
    pub fn preparing(mut self) -> Self {
        self.prepares = true;
        self
    }

    /// Turns TLS off, for a hop that is private already, such as the one to Hyperdrive.
    #[must_use]
    #[doc(hidden)]
    pub fn without_tls(mut self) -> Self {
        self.tls = false;
        self
    }

    /// PostgreSQL or MySQL.
    #[doc(hidden)]
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The host's name or address.
    #[doc(hidden)]
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The TCP port.
    #[doc(hidden)]
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the socket will be upgraded to TLS.
    #[doc(hidden)]
    pub fn uses_tls(&self) -> bool {
        self.tls
    }

    /// The file of certificate authorities to trust in place of the system's.
    #[doc(hidden)]
    pub fn root_certificates(&self) -> Option<&str> {
        self.root_certificates.as_deref()
    }

    /// Whether a pool stands before it.
    #[doc(hidden)]
    pub fn is_pooled(&self) -> bool {
        self.pooled
    }

    /// Why named locks cannot be used here, if they cannot.
    #[doc(hidden)]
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

fn asks_for_tls(name: &str, mode: &str) -> Result<bool, SqlError> {
    match mode {
        "disable" | "disabled" | "false" => Ok(false),
        _ if TLS_MODES.contains(&mode) => Ok(true),
        _ => Err(invalid(&format!("{name} must be require or disable"))),
    }
}

/// The URLs that Neon and Supabase hand out lead to transaction pools, and no parameter says so.
fn is_known_pool(host: &str, port: u16) -> bool {
    let host = host.to_lowercase();
    let is_supabase = host.ends_with(".supabase.com") || host.ends_with(".supabase.co");
    (host.ends_with(".neon.tech") && host.contains("-pooler.")) || (is_supabase && port == 6543)
}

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
