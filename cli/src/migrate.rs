//! Applies the migrations that a database lacks, and records them in `fencepost_migrations`.
//! Any number of migrators may run at once.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgMatches, Command};
use fencepost::runtime;
use fencepost::sql::{Dialect, Server, Session, Sql, SqlError, Statement, TcpConnector};
use fencepost_service::{Database, LockHome};
use include_dir::{Dir, include_dir};
use rusqlite::TransactionBehavior;

use crate::location::Location;
use crate::settings::Settings;
use crate::sqlite;

static MIGRATIONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../service/migrations");

const CREATE: &str =
    "CREATE TABLE IF NOT EXISTS fencepost_migrations (name VARCHAR(200) PRIMARY KEY)";
const SELECT: &str = "SELECT name FROM fencepost_migrations";
const RECORD: &str = "INSERT INTO fencepost_migrations VALUES (?)";
/// The only one that 0.1.0 has for PostgreSQL and MySQL.
const RELEASED: &str = "0001_tables.sql";
/// For another migrator, or for one statement.
const LONGEST_WAIT_S: u64 = 3600;

struct Migration {
    name: &'static str,
    sql: &'static str,
}

impl Migration {
    /// The drivers take one at a time. Each ends with a semicolon at the end of a line.
    fn statements(&self) -> Vec<Statement> {
        let is_code = |line: &&str| !line.trim_start().starts_with("--");
        let code = Vec::from_iter(self.sql.lines().filter(is_code)).join("\n") + "\n";
        let statements = code.split(";\n").filter(|sql| !sql.trim().is_empty());
        statements.map(Statement::write).collect()
    }
}

pub fn command() -> Command {
    let database = Arg::new("DATABASE")
        .help("postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql://, or a SQLite file")
        .env("DATABASE")
        .hide_env_values(true)
        .required(true);
    Command::new("migrate")
        .about("Brings a database's tables up to date. Running it again changes nothing")
        .arg(database)
}

pub async fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let location = Location::parse(Settings::read(matches).get("DATABASE").unwrap_or_default())?;
    match apply(&location).await?.as_slice() {
        [] => println!("Already up to date."),
        applied => println!("Applied {}.", applied.join(", ")),
    }
    Ok(ExitCode::SUCCESS)
}

/// Gives the names of those that it applied.
pub async fn apply(location: &Location) -> Result<Vec<&'static str>> {
    let applied = match location {
        Location::File(path) => migrate_file(path),
        Location::Server(server) => migrate_server(server).await,
    };
    let applied = applied.with_context(|| format!("cannot migrate {location}"))?;
    Ok(applied.iter().map(|migration| migration.name).collect())
}

/// Fails unless the server can be reached, and lacks no migration.
pub async fn check(server: &Server) -> Result<()> {
    let session = session(server);
    let applied = applied(&session).await;
    session.close().await;
    let applied = match applied {
        Err(error) if matches!(error.code.as_deref(), Some("42P01" | "1146")) => Vec::new(),
        applied => applied?,
    };
    match pending(server.dialect(), &applied).first() {
        Some(Migration { name, .. }) => {
            bail!("it lacks {name}: run `fencepost migrate` with its URL first")
        }
        None => Ok(()),
    }
}

fn migrate_file(path: &Path) -> Result<Vec<Migration>> {
    let mut connection = sqlite::connect(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(CREATE)?;
    let applied: Vec<String> = (transaction.prepare(SELECT)?)
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let pending = pending(Dialect::Sqlite, &applied);
    for Migration { name, sql } in &pending {
        (transaction.execute_batch(sql)).with_context(|| format!("{name} failed"))?;
        transaction.execute(RECORD, [name])?;
    }
    transaction.commit()?;
    Ok(pending)
}

/// On PostgreSQL it is one transaction, which holds the lock too: a pool would hand a session's lock
/// to its next client. MySQL commits each change of schema by itself, and must go on after some
/// refusals, so one connection holds its lock and another does the work.
async fn migrate_server(server: &Server) -> Result<Vec<Migration>> {
    let is_mysql = server.dialect() == Dialect::Mysql;
    // A `Database` cannot borrow, and the process ends after this.
    let session: &Session = Box::leak(Box::new(patient_session(server).await?));
    let lock = Statement::write(match is_mysql {
        true => format!("SELECT GET_LOCK('fencepost_migrations', {LONGEST_WAIT_S})"),
        false => "SELECT 1 FROM pg_advisory_xact_lock(hashtext('fencepost_migrations'))".into(),
    });
    let (transaction, granted) = session.begin(&[lock]).await?;
    ensure!(
        granted[0].first().is_some_and(|row| row.int(0) == Ok(1)),
        "another migration has been running for an hour"
    );
    let transaction = Arc::new(transaction);
    let pending = match is_mysql {
        true => apply_pending(Arc::new(patient_session(server).await?)).await?,
        false => apply_pending(transaction.clone()).await?,
    };
    if !is_mysql {
        close_to_supabase_roles(&transaction).await?;
    }
    transaction.commit(&[]).await?;
    session.close().await;
    Ok(pending)
}

async fn patient_session(server: &Server) -> Result<Session> {
    let session = session(server);
    // Connects before the long deadline is set, which would apply to that too.
    session.query(Statement::read("SELECT 1")).await?;
    session.set_deadline(runtime::system().now_ms() + LONGEST_WAIT_S * 1000);
    Ok(session)
}

async fn apply_pending(sql: Arc<dyn Sql>) -> Result<Vec<Migration>> {
    sql.query(Statement::write(CREATE)).await?;
    let applied = applied(&*sql).await?;
    if applied == [RELEASED] {
        // A 0.1.0 Worker may be granting locks, and does not record that itself.
        (Database::plain(sql.clone()).claim_locks(LockHome::Objects)).await?;
    }
    let pending = pending(sql.dialect(), &applied);
    for migration in &pending {
        let failed = || format!("{} failed", migration.name);
        // One at a time, since MySQL would run those that follow a refusal.
        for statement in migration.statements() {
            let alters = statement.sql.trim_start().starts_with("ALTER TABLE");
            match sql.query(statement).await {
                Err(error) if alters && is_altered_already(&error) => {}
                result => drop(result.with_context(failed)?),
            }
        }
        (sql.query(Statement::write(RECORD).bind(migration.name))).await?;
    }
    Ok(pending)
}

/// What MySQL says of a column or an index that a run which was cut short has added, renamed or
/// dropped. Its `ALTER TABLE` has no `IF EXISTS`.
fn is_altered_already(error: &SqlError) -> bool {
    matches!(
        error.code.as_deref(),
        Some("1054" | "1060" | "1061" | "1091")
    )
}

/// Older Supabase projects grant each new table to the roles that their public HTTP API runs as.
async fn close_to_supabase_roles(sql: &dyn Sql) -> Result<()> {
    let migrations = pending(Dialect::Postgres, &[]);
    let scripts = migrations.iter().map(|it| it.sql).chain([CREATE]);
    let creations = scripts.flat_map(|script| script.split("CREATE TABLE ").skip(1));
    let tables =
        creations.filter_map(|it| it.trim_start_matches("IF NOT EXISTS ").split(' ').next());
    let select = Statement::read(
        "SELECT format('REVOKE ALL ON %s FROM %I', to_regclass(name), rolname) \
         FROM pg_roles, unnest(string_to_array(?, ',')) AS name \
         WHERE rolname IN ('anon', 'authenticated') AND to_regclass(name) IS NOT NULL",
    );
    let revocations = sql.query(select.bind(Vec::from_iter(tables).join(",")));
    for row in revocations.await?.iter() {
        sql.query(Statement::write(row.text(0)?)).await?;
    }
    Ok(())
}

async fn applied(sql: &dyn Sql) -> Result<Vec<String>, SqlError> {
    let rows = sql.query(Statement::read(SELECT)).await?;
    rows.iter().map(|row| Ok(row.text(0)?.into())).collect()
}

fn pending(dialect: Dialect, applied: &[String]) -> Vec<Migration> {
    let folder = MIGRATIONS.get_dir(match dialect {
        Dialect::Sqlite => "sqlite",
        Dialect::Postgres => "postgres",
        Dialect::Mysql => "mysql",
    });
    let files = folder.expect("each dialect has migrations").files();
    let mut migrations = Vec::from_iter(files.filter_map(|file| {
        let (name, sql) = (file.path().file_name()?.to_str()?, file.contents_utf8()?);
        let is_pending = name.ends_with(".sql") && applied.iter().all(|other| other != name);
        is_pending.then_some(Migration { name, sql })
    }));
    migrations.sort_by_key(|migration| migration.name);
    migrations
}

fn session(server: &Server) -> Session {
    let connector = Arc::new(TcpConnector::new());
    Session::new(server.clone(), connector, runtime::system())
}
