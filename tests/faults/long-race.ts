// The races of hosts.test.js, for longer, and proof that they can fail.
import { mkdirSync, writeFileSync } from "node:fs";

import { fromRoot, NativeServer } from "../support/index.ts";
import { type Fleet, onPostgres, onSqlite, race, type RaceReport } from "./race.ts";

/** Each round has a new database, which keeps its history short enough to check. */
const ROUNDS = 5;
const KILLS = 12;
const FAILURES = fromRoot("dist/faults");

/** A commit that read an old version fails by writing NULL. This lets it through. */
const WITHOUT_THE_GUARD = `
  CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    NEW.version = COALESCE(NEW.version, OLD.version + 1);
    RETURN NEW;
  END $$;
  CREATE TRIGGER pass BEFORE UPDATE ON key_versions FOR EACH ROW EXECUTE FUNCTION pass()`;

async function withoutRecords(): Promise<Fleet> {
  const server = await NativeServer.start();
  await server.d1(`CREATE TRIGGER forget BEFORE INSERT ON idempotency_records
    BEGIN SELECT RAISE(IGNORE); END`);
  return { hosts: [server], stop: () => server.stop() };
}

async function run(start: () => Promise<Fleet>): Promise<RaceReport> {
  const fleet = await start();
  return race(fleet, KILLS).finally(fleet.stop);
}

for (const [name, start] of Object.entries({
  "PostgreSQL without the version guard": () => onPostgres(WITHOUT_THE_GUARD),
  "SQLite without idempotency records": withoutRecords,
})) {
  const kinds = new Set((await run(start)).violations.map(({ kind }) => kind));
  kinds.delete("unexpected reply");
  if (kinds.size === 0) throw new Error(`${name} went unnoticed`);
  console.log(`${name} is caught: ${[...kinds].join(", ")}.`);
}

const totals: Record<string, Record<string, number>> = {};
for (const [name, start] of Object.entries({ PostgreSQL: onPostgres, SQLite: onSqlite })) {
  for (let round = 1; round <= ROUNDS; round += 1) {
    const report = await run(start);
    for (const [event, count] of Object.entries({ kills: KILLS, ...report.counts })) {
      const row = (totals[event] ??= {});
      row[name] = (row[name] ?? 0) + count;
    }
    console.log(`${report.violations.length > 0 ? "FAIL" : "ok  "} ${name}, round ${round}`);
    if (report.violations.length === 0) continue;
    const file = `${FAILURES}/hosts-${name}-${round}.json`;
    mkdirSync(FAILURES, { recursive: true });
    writeFileSync(file, JSON.stringify(report));
    for (const { kind, detail } of report.violations) console.log(`     ${kind}: ${detail}`);
    console.log(`     The history is in ${file}`);
    process.exitCode = 1;
  }
}
console.table(totals);
