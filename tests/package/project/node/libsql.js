// Adds one to a counter in a plain file, many times, under a lock in a SQLite file.
import { readFile, writeFile } from "node:fs/promises";

import { createClient } from "@libsql/client";
import { Locks } from "fencepost";

const [url, counter, times] = process.argv.slice(2);
const locks = Locks.libsql(createClient({ url }));
for (let time = 0; time < times; time++) {
  await locks.request("counter", async () => {
    await writeFile(counter, `${Number(await readFile(counter, "utf8")) + 1}`);
  });
}
