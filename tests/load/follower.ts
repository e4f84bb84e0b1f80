// Appends each page of a feed to a file as a line, and goes on from the last whole line.
//
//   node tests/load/follower.ts FILE URL...   ends once it has caught up after its input has closed
import { appendFileSync, readFileSync, truncateSync } from "node:fs";

import { LOCAL_VARS } from "../../scripts/lib/local-vars.ts";

const [file = "", ...urls] = process.argv.slice(2);
const stored = readFileSync(file);
const whole = stored.subarray(0, stored.lastIndexOf("\n") + 1);
truncateSync(file, whole.length);
let after: string = JSON.parse(whole.toString().split("\n").at(-2) ?? "{}").next ?? "";

let isOver = false;
process.stdin.on("end", () => (isOver = true)).resume();
for (let turn = 0; ; turn += 1) {
  const wasOver = isOver;
  const url = `${urls[turn % urls.length]}/v1/events?limit=500&wait_ms=200&after=${after}`;
  const reply = await fetch(url, { headers: { authorization: `Bearer ${LOCAL_VARS.API_TOKEN}` } });
  const text = await reply.text();
  if (reply.status === 503) continue;
  if (!reply.ok) throw new Error(`the feed answered ${text}`);
  const page: { items: unknown[]; next: string } = JSON.parse(text);
  if (page.items.length === 0 && wasOver) break;
  appendFileSync(file, `${text}\n`);
  after = page.next;
}
