// The crowded shop at full size.
//
//   node tests/load/long-run.ts [DATABASE]   on postgres and on mysql, or on one of them
import { percentile } from "../../bench/lib/stats.ts";
import { crowdedShop } from "./crowded-shop.ts";

const CROWD = { clients: 200, carts: 5000 };

const wanted = process.argv[2] ?? "";
const kinds = (["postgres", "mysql"] as const).filter((kind) => kind.includes(wanted));
if (kinds.length === 0) throw new Error(`"${wanted}" is neither postgres nor mysql`);

for (const kind of kinds) {
  try {
    const replies = await crowdedShop(kind, CROWD);
    console.log(`${kind}: no request failed, and the totals agree`);
    for (const [what, all] of replies) {
      const latencies = all.map(({ tookMs }) => Math.round(tookMs));
      const [p50, p99] = [0.5, 0.99].map((fraction) => percentile(latencies, fraction));
      console.log(`  ${all.length} x ${what}: p50 ${p50} ms, p99 ${p99} ms`);
    }
  } catch (error) {
    console.error(`FAILED ${kind}: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}
