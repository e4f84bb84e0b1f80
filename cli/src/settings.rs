//! The server's settings. Each is a variable, and a flag of the same name.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches};
use fencepost_api::Vars;
use fencepost_service::DatabaseKind;

use crate::location::Location;

const DEFAULT_FILE: &str = "fencepost.db";

/// A name, what stands for its value in the help, and its meaning.
type Setting = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const SETTINGS: [(&str, &[Setting]); 5] = [
    ("Server", &[
        ("LISTEN", "ADDRESS:PORT", "Port 0 takes a free one [default: 127.0.0.1:8787]"),
        ("CLIENT_TIMEOUT_MS", "MS", "How long a connection may idle or stall [default: 65000]"),
        ("CORS_ORIGINS", "LIST", "The origins whose pages may call the API, or *"),
        ("LOG_REQUESTS", "BOOLEAN", "With false, only 5xx replies are logged [default: true]"),
        ("INSTANCE", "NAME", "This server's name in logs and traces [default: a]"),
    ]),
    ("Tokens", &[
        ("API_TOKEN", "TOKEN", "Opens everything. Required"),
        ("API_TOKEN_NEXT", "TOKEN", "A second one, for rotation"),
        ("LOCKS_TOKEN", "TOKEN", "Opens only /v1/locks"),
        ("LOCKS_TOKEN_NEXT", "TOKEN", "A second one, for rotation"),
        ("STOREFRONT_TOKEN", "TOKEN", "Only reads stock and availability, so a public page may hold it"),
        ("STOREFRONT_TOKEN_NEXT", "TOKEN", "A second one, for rotation"),
    ]),
    ("Data", &[
        ("DATABASE", "URL-OR-FILE", "A postgres:// or mysql:// URL, or a SQLite file [default: fencepost.db]"),
        ("DATABASE_CONNECTIONS", "COUNT", "How many connections requests share [default: 16]"),
        ("STRATEGY", "NAME", "How writes are kept apart; see /v1/strategies [default: batched]"),
        ("LANES", "COUNT", "How many batches may be committed at once [default: 1]"),
        ("WAIT_MS", "MS", "How long a write waits for its keys [default: 10000]"),
        ("LEASE_MS", "MS", "The lease of a write's locks [default: 10000]"),
    ]),
    ("Redis, for the strategies that use it", &[
        ("UPSTASH_REDIS_REST_URL", "URL", "One Redis, behind Upstash's protocol"),
        ("UPSTASH_REDIS_REST_TOKEN", "TOKEN", "Its token"),
        ("REDIS_KEY_LOCKING", "BOOLEAN", "Sends scripts with allow-key-locking [default: false]"),
        ("REDLOCK_URLS", "LIST", "Three or more such Redis nodes"),
        ("REDLOCK_TOKENS", "LIST", "Their tokens, in the same order"),
    ]),
    ("Sandboxes", &[
        ("SANDBOXES", "MODE", "off, on or unlimited [default: off]"),
        ("SANDBOX_LIMIT", "COUNT", "How many may be open at once"),
        ("SANDBOX_REQUESTS", "COUNT", "The requests of each"),
        ("SANDBOX_LIFE_SECONDS", "SECONDS", "How long each lasts"),
        ("SQLITE_FILE", "FILE", "Lists them, and is the database of DATABASE=d1 [default: fencepost.db]"),
        ("POSTGRES_URL", "URL", "A database for them, and that of DATABASE=postgres"),
        ("MYSQL_URL", "URL", "A database for them, and that of DATABASE=mysql"),
    ]),
];

pub fn arguments() -> impl Iterator<Item = Arg> {
    SETTINGS.into_iter().flat_map(|(heading, settings)| {
        settings.iter().map(move |&(name, value, help)| {
            Arg::new(name)
                .long(name.to_lowercase().replace('_', "-"))
                .env(name)
                .hide_env_values(true)
                .allow_hyphen_values(value == "TOKEN")
                .value_name(value)
                .help_heading(heading)
                .help(help)
        })
    })
}

pub struct Settings(HashMap<String, String>);

/// At most one database of each kind.
pub struct Databases {
    /// The one that has the deployment's own data and locks.
    pub main: Location,
    pub others: Vec<Location>,
}

impl Settings {
    /// Blank counts as not set.
    pub fn read(matches: &ArgMatches) -> Self {
        let given = matches.ids().filter_map(|name| {
            let value = unquote(matches.get_one::<String>(name.as_str())?);
            (!value.is_empty()).then(|| (name.to_string(), value.to_owned()))
        });
        Self(given.collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        Ok(Vars::new(&|name| self.0.get(name).cloned()).number(name, range)?)
    }

    /// `DATABASE` is a location, or as in a Worker the kind whose own variable has it.
    pub fn databases(&self) -> Result<Databases> {
        let chosen = self.get("DATABASE").unwrap_or("d1");
        let is_named = |kind: &DatabaseKind| kind.name().eq_ignore_ascii_case(chosen);
        let main = match DatabaseKind::ALL.into_iter().find(is_named) {
            Some(kind) => self.location(kind, true)?.with_context(|| {
                format!("DATABASE is {chosen}, and {} is not set", variable(kind))
            })?,
            None => Location::parse(chosen).context("DATABASE is wrong")?,
        };
        let sandboxes = Vars::new(&|name| self.0.get(name).cloned()).flag("SANDBOXES");
        let has_sandboxes = !matches!(sandboxes, Ok(None | Some(false)));
        let mut others = Vec::new();
        for kind in DatabaseKind::ALL {
            if kind != main.kind() {
                others.extend(self.location(kind, has_sandboxes)?);
            }
        }
        Ok(Databases { main, others })
    }

    fn location(&self, kind: DatabaseKind, is_needed: bool) -> Result<Option<Location>> {
        let default = (is_needed && kind == DatabaseKind::D1).then_some(DEFAULT_FILE);
        let name = variable(kind);
        let Some(text) = self.get(name).or(default) else {
            return Ok(None);
        };
        let location = Location::parse(text).with_context(|| format!("{name} is wrong"))?;
        ensure!(
            location.kind() == kind,
            "{name} is wrong: it names another kind of database"
        );
        Ok(Some(location))
    }
}

/// The variable that locates a database of this kind.
pub fn variable(kind: DatabaseKind) -> &'static str {
    match kind {
        DatabaseKind::D1 => "SQLITE_FILE",
        DatabaseKind::Postgres => "POSTGRES_URL",
        DatabaseKind::Mysql => "MYSQL_URL",
    }
}

/// A secret read from a file often ends in a newline, and Docker keeps the quotes of an `.env` file.
pub fn unquote(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text).trim()
}
