// `once` and `lead`.
import { aborted, answered, hold, isFree, modes, never, rejects, same, until } from "./support.js";

const day = { keepMs: 86_400_000 };

export const exclusive = {
  async "once runs a job until it has succeeded, and then no more"({ locks, other, name }) {
    const failing = async () => {
      same(await other.once(name, day, never), { ran: false });
      await rejects(
        answered(() => other.once(name, { ...day, waitMs: 20 }, never)),
        { code: "busy" },
      );
      throw new RangeError("mine");
    };
    await rejects(locks.once(name, day, failing), { name: "RangeError" });
    const patient = { ...day, waitMs: 60_000 };
    const runs = await Promise.all([locks, other].map((it) => it.once(name, patient, () => 7)));
    same(
      runs.sort((a, b) => a.ran - b.ran),
      [{ ran: false }, { ran: true, value: 7 }],
    );
    same(await other.once(name, day, never), { ran: false });
    await rejects(locks.once(name, {}, never), { code: "invalid" });
  },

  async "a leader stands again after a loss, until its signal aborts"({ locks, other, name }) {
    const stop = new AbortController();
    const reasons = [];
    const term = async (lock) => {
      if (reasons.length === 1) await lock.extend(600_000).then(() => stop.abort("enough"));
      await aborted(lock.signal);
      reasons.push([lock.signal.reason.code ?? lock.signal.reason, lock.held]);
      lock.signal.throwIfAborted();
    };
    const options = { signal: stop.signal, leaseMs: 2000, maxHoldMs: 1 };
    same(await locks.lead(name, options, term), undefined);
    same(reasons, [
      ["lost", false],
      ["enough", true],
    ]);
    same(await isFree(other, name), true);
  },

  async "lead ends as its callback does, or when it is withdrawn"({ locks, other, name }) {
    same(await locks.lead(name, () => 7), 7);
    const anotherLoss = () =>
      locks.request(`${name}:2`, { leaseMs: 1000, renew: false }, ({ signal }) => aborted(signal));
    await rejects(locks.lead(name, anotherLoss), { code: "lost" });

    const [leader, stop] = [await hold(other, name), new AbortController()];
    const candidate = locks.lead(name, { signal: stop.signal }, never);
    await until("it waits", async () => (await modes(locks, name)).pending.length === 1);
    stop.abort();
    same(await candidate, undefined);
    await leader.release();
  },
};
