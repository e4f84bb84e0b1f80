//! Where a database is, as a user writes it.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use fencepost::sql::{Dialect, Server};
use fencepost_service::DatabaseKind;

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Server(Server),
}

impl Location {
    /// A mistyped URL must not become a new, empty file. No error quotes it, since it holds a secret.
    pub fn parse(text: &str) -> Result<Self> {
        if text.contains("://") {
            return Ok(Self::Server(Server::parse(text)?));
        }
        // One letter before a colon is a drive.
        let start = text.split(['/', '\\']).next().unwrap_or_default();
        let has_scheme = start.find(':').is_some_and(|at| at != 1);
        if has_scheme || start.contains(['@', '=']) || !text.contains(['.', '/', '\\']) {
            bail!(
                "a database is a postgres:// or mysql:// URL, or the path of a SQLite file, such \
                 as shop.db or ./shop"
            );
        }
        Ok(Self::File(std::path::absolute(text)?))
    }

    /// To the API, an embedded SQLite is D1.
    pub fn kind(&self) -> DatabaseKind {
        match self {
            Self::File(_) => DatabaseKind::D1,
            Self::Server(server) if server.dialect() == Dialect::Mysql => DatabaseKind::Mysql,
            Self::Server(_) => DatabaseKind::Postgres,
        }
    }
}

/// It shows no password.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => write!(formatter, "{}", path.display()),
            Self::Server(server) => write!(formatter, "{}://{server:?}", self.kind().name()),
        }
    }
}
