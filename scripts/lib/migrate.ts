// The PostgreSQL and MySQL half of scripts/migrate.
import { migrate } from "./migrations.ts";

try {
  const applied = await migrate(process.argv[2] ?? "");
  console.log(applied.length > 0 ? `Applied ${applied.join(", ")}.` : "Already up to date.");
} catch (error) {
  const { message, code } = error as NodeJS.ErrnoException;
  console.error(`scripts/migrate: ${message || code}`);
  process.exitCode = 1;
}
