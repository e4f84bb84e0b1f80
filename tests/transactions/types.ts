// Compiled, never run: the callback gets each driver's own types.
import type { Client as Libsql, InArgs, InStatement } from "@libsql/client";
import { neon } from "@neondatabase/serverless";
import type { Batch, Locks } from "fencepost";
import type { Pool as CallbackPool } from "mysql2";
import type { Connection, Pool as MysqlPool, PoolConnection } from "mysql2/promise";
import type { Client, Pool, PoolClient } from "pg";
import type { Sql, TransactionSql } from "postgres";

type Same<A, B> = [A, B] extends [B, A] ? (0 extends 1 & A ? never : true) : never;
declare function typeOf<A>(value: A): { is<B>(proof: Same<A, B>): void };
declare function some<T>(): T;
declare const locks: Locks;

locks.transaction("a", some<Pool>(), (tx) => typeOf(tx).is<PoolClient>(true));
locks.transaction("a", some<Client>(), (tx) => typeOf(tx).is<Client>(true));
locks.transaction("a", some<PoolClient>(), (tx) => typeOf(tx).is<PoolClient>(true));
locks.transaction("a", some<Sql>(), (tx) => typeOf(tx).is<TransactionSql>(true));
locks.transaction("a", some<MysqlPool>(), (tx) => typeOf(tx).is<PoolConnection>(true));
locks.transaction("a", some<CallbackPool>(), (tx) => typeOf(tx).is<PoolConnection>(true));
locks.transaction("a", some<Connection>(), (tx) => typeOf(tx).is<Connection>(true));
locks.transaction("a", some<D1Database>(), (tx) => typeOf(tx).is<Batch<D1PreparedStatement>>(true));
locks.transaction("a", some<D1DatabaseSession>(), (batch) => {
  batch.add(some<D1PreparedStatement>());
  // @ts-expect-error D1 takes prepared statements.
  batch.add("SELECT 1");
});
locks.transaction("a", some<Libsql>(), (tx) =>
  typeOf(tx).is<Batch<InStatement | [string, InArgs?]>>(true),
);

const sql = neon("");
const count = locks.transaction(["a", "b"], sql, { waitMs: 1 }, async (batch) => {
  batch.add(sql`SELECT 1`, sql.query("SELECT 1"));
  // @ts-expect-error It has been run already.
  batch.add(await sql`SELECT 1`);
  return (await batch.read<{ count: number }>(sql`SELECT 1 AS count`))[0].count;
});
typeOf(count).is<Promise<number>>(true);

// @ts-expect-error A transaction is exclusive.
locks.transaction("a", sql, { mode: "shared" }, () => 1);
// @ts-expect-error A URL is no client.
locks.transaction("a", "postgres://", () => 1);
// @ts-expect-error There is no such dialect.
locks.request("a", (lock) => lock.fencing("oracle"));
