//! Two withdrawals from one account, the first by a holder that loses its lock unawares:
//! `cargo run --example fenced --features postgres -- postgres://USER:PASSWORD@HOST/DATABASE`.

use std::sync::Arc;

use fencepost::sql::{Server, Session, Sql, Statement, TcpConnector};
use fencepost::store::Memory;
use fencepost::{Batch, ErrorKind, Locks, Options, Result, runtime};

const NAME: &str = "example:account";
const TABLE: &str = "CREATE TEMPORARY TABLE account AS SELECT CAST(100 AS BIGINT) AS balance";

async fn withdraw(batch: &mut Batch<'_>, amount: i64) -> Result<i64> {
    let rows = batch.read(Statement::read("SELECT balance FROM account"));
    let balance = rows.await?[0].int(0)? - amount;
    batch.add(Statement::write("UPDATE account SET balance = ?").bind(balance));
    Ok(balance)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give a database's URL")?;
    let connector = Arc::new(TcpConnector::new());
    let database = Session::new(Server::parse(&url)?, connector, runtime::system());
    database.query(Statement::write(TABLE)).await?;

    // The second store stands for the first after a failover, in which it lost its locks.
    let (before, after) = (Locks::new(Memory::new()), Locks::new(Memory::new()));
    let late = before.transaction(NAME, &database, Options::new(), async |batch, _| {
        let balance = withdraw(batch, 30).await?;
        // Between this holder's read and its commit, another comes and goes.
        let next = after.transaction(NAME, &database, Options::new(), async |batch, _| {
            withdraw(batch, 50).await
        });
        println!("the next holder left {}", next.await?);
        Result::<_>::Ok(balance)
    });
    match late.await {
        Ok(balance) => println!("the late holder left {balance}"),
        Err(error) if error.kind() == ErrorKind::Lost => println!("refused: {error}"),
        Err(error) => return Err(error.into()),
    }

    let rows = database.query(Statement::read("SELECT balance FROM account"));
    println!("the balance is {}", rows.await?[0].int(0)?);
    database.close().await;
    Ok(())
}
