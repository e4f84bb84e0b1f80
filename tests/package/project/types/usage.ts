// Compiled, never run.
import { type AcquiredLock, type Lock, LockError, type LockErrorCode, Locks } from "fencepost";

type Same<A, B> = [A, B] extends [B, A] ? (0 extends 1 & A ? never : true) : never;
declare function typeOf<A>(value: A): { is<B>(proof: Same<A, B>): void };
declare const isUrgent: boolean;

export async function usage(error: unknown): Promise<void> {
  const locks = Locks.redis({ url: "", token: "", protocol: "spin", fetch });
  typeOf(await locks.request("a", async (lock) => lock.fence)).is<number | null>(true);
  typeOf(await locks.request(["a", "b"], { waitMs: 1 }, (lock) => lock)).is<Lock>(true);
  typeOf(await locks.request("a", { ifAvailable: true }, (lock) => lock)).is<Lock | null>(true);
  typeOf(await locks.acquire("a", { ifAvailable: isUrgent })).is<AcquiredLock | null>(true);
  await using lock = await locks.acquire("a");
  typeOf(lock).is<AcquiredLock>(true);
  if (error instanceof LockError) typeOf(error.code).is<LockErrorCode>(true);

  // @ts-expect-error Only the end of the callback releases its lock.
  await locks.request("a", (scoped) => scoped.release());
  // @ts-expect-error There is no such mode.
  await locks.acquire("a", { mode: "both" });
  // @ts-expect-error The option is `leaseMs`.
  await locks.acquire("a", { lease: 1000 });
  // @ts-expect-error Clients come from the factories.
  new Locks();
}
