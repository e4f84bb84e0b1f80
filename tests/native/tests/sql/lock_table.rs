//! The table that `SqlLease::schema` makes.

use fencepost::sql::{Dialect, Sql, Statement};
use fencepost::store::SqlLease;

use crate::fixture::Fixture;

#[tokio::test]
async fn on_postgres_it_is_closed_to_supabases_public_roles() {
    let fixture = Fixture::postgres().await;
    for sql in [
        "CREATE ROLE anon",
        "CREATE ROLE authenticated",
        "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO anon, authenticated",
        "CREATE TABLE todos (title TEXT)",
    ] {
        fixture.execute(sql).await;
    }
    let open_after_schema = async || {
        fixture.execute(&SqlLease::schema(Dialect::Postgres)).await;
        let select = Statement::read(
            "SELECT string_agg(DISTINCT table_name::text, ', ') \
             FROM information_schema.role_table_grants WHERE grantee IN ('anon', 'authenticated')",
        );
        let rows = fixture.observer.query(select).await.unwrap();
        rows[0].text(0).unwrap().to_owned()
    };
    assert_eq!(open_after_schema().await, "todos");
    // As the release left it.
    let grant = "GRANT ALL ON fencepost_locks TO anon";
    fixture.execute(grant).await;
    assert_eq!(open_after_schema().await, "todos");
}
