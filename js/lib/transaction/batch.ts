// D1, libSQL and Neon's HTTP function, where a transaction is one request.

import { wrongType } from "../arguments.js";
import type { Batcher } from "../drivers.js";
import { LockError } from "../error.js";
import { asLoss, resending, type Steps } from "./steps.js";
import type { Batch } from "./types.js";

export async function inBatch({ statement, run }: Batcher, steps: Steps): Promise<void> {
  await steps.stamp((query) => run([statement(query)]));
  // No client can stall inside a batch, so the check may come first. A late holder then hears
  // `lost`, and not of some constraint that its successor's rows have made it break.
  const checked = (statements: unknown[]): Promise<unknown[][]> =>
    resending(() => run([statement(steps.check), ...statements]));

  const writes: unknown[] = [];
  let isOpen = true;
  const accept = (given: unknown): unknown => {
    if (!isOpen) throw new LockError("invalid", "the batch was used after its callback had ended");
    if (given && !isRunning(given)) return given;
    throw wrongType("a batch takes one of the driver's statements, before it has been run");
  };
  const batch: Batch<unknown> = {
    // Beside the check, which is a write, a read is answered by no replica and no cache.
    async read<Row>(query: unknown): Promise<Row[]> {
      try {
        return (await checked([accept(query)]))[1] as Row[];
      } catch (error) {
        throw asLoss(error);
      }
    },
    add: (...given) => void writes.push(...given.map(accept)),
  };
  try {
    await steps.work(batch);
  } finally {
    isOpen = false;
  }
  await steps.committed(checked(writes));
}

/** Neon's statements can be awaited too, but run only then. */
function isRunning(statement: unknown): boolean {
  return "then" in Object(statement) && !("queryData" in Object(statement));
}
