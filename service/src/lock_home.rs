//! Keeps two kinds of host on one database from both granting a name of `/v1/locks`.
//!
//! A Worker keeps those locks in Durable Objects, which a server cannot see. So the first kind to
//! grant one records that in the database, and from then on the other refuses.

use fencepost::sql::Statement;

use crate::sql::Database;
use crate::value::Result;

/// Where a deployment keeps the locks of `/v1/locks`. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockHome {
    Objects = 1,
    Database = 2,
}

impl Database {
    /// Makes `home` the place of the locks, unless they have one. True if it is theirs.
    pub async fn claim_locks(&self, home: LockHome) -> Result<bool> {
        // No tenant has an empty name. No column is named, since the migrator does this before it
        // renames one.
        let keep = self.sql.dialect().on_conflict_ignore("tenant");
        let insert = format!("INSERT INTO key_versions VALUES ('', 'locks', ?, 0) {keep}");
        self.sql
            .query(Statement::write(insert).bind(home as i64))
            .await?;
        Ok(self.lock_home().await? == Some(home))
    }

    /// Where the locks are kept, once one has been granted.
    pub async fn lock_home(&self) -> Result<Option<LockHome>> {
        let select = "SELECT version FROM key_versions WHERE tenant = '' AND name = 'locks'";
        let rows = self.sql.query(Statement::read(select)).await?;
        let stored = rows.first().map(|row| row.int(0)).transpose()?;
        let mut homes = [LockHome::Objects, LockHome::Database].into_iter();
        Ok(homes.find(|&home| stored == Some(home as i64)))
    }
}
