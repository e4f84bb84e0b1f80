// Hosts with their defaults on one database: clients at work on all, one SIGKILL after another.
import { randomInt } from "node:crypto";
import { chmodSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { connectToPostgres } from "../../scripts/lib/connections.ts";
import { NativeServer, startDatabase, until, Worker } from "../support/index.ts";
import { oneIn, oneOf } from "./chance.ts";
import { check, type Evidence, type Violation } from "./checks.ts";
import { Observations } from "./observations.ts";
import { Recorder } from "./recorder.ts";
import { WORKLOADS } from "./workloads/index.ts";

/** For each workload, over all hosts. The check takes far longer with each one more. */
const CLIENTS = 6;
/** So short that a kill nearly always meets a write in flight. */
const LONGEST_REST_MS = 20;
const WRITES_BETWEEN_KILLS = 30;

type Host = NativeServer | Worker;

export interface Fleet {
  hosts: [Host, ...Host[]];
  stop(): Promise<void>;
}

export interface RaceReport {
  evidence: Evidence[];
  violations: Violation[];
  counts: Record<string, number>;
}

/** Two servers and a Worker, in that order, on a new PostgreSQL that has also run `sql`. */
export async function onPostgres(sql = ""): Promise<Fleet> {
  const directory = mkdtempSync(join(tmpdir(), "fencepost-race."));
  // Under root, PostgreSQL runs as another user.
  chmodSync(directory, 0o711);
  const postgres = await startDatabase("postgres", join(directory, "data"));
  const connection = await connectToPostgres(postgres.url);
  await connection.query(sql).finally(connection.end);
  const vars = { DATABASE: "postgres", POSTGRES_URL: postgres.url, SANDBOXES: "off" };
  const server = () => NativeServer.start({ vars, database: postgres.url });
  const hosts: Fleet["hosts"] = [await server(), await server(), await Worker.start({ vars })];
  return {
    hosts,
    async stop() {
      await Promise.all(hosts.map((host) => host.stop()));
      await postgres.stop();
      await rm(directory, { recursive: true });
    },
  };
}

export async function onSqlite(): Promise<Fleet> {
  const server = await NativeServer.start();
  return { hosts: [server], stop: () => server.stop() };
}

/** Kills the hosts in turn, `kills` times in all, and judges what the clients were told. */
export async function race({ hosts }: Fleet, kills: number): Promise<RaceReport> {
  const [{ api }] = hosts;
  const urls = hosts.map(({ directUrl }) => directUrl);
  const observations = new Observations();
  const target = { urls, token: api.token ?? "", refusesFromCache: false, observations };
  const recorders = WORKLOADS.map((workload) => new Recorder(workload, target));
  for (const recorder of recorders) {
    for (const call of recorder.workload.setup) await recorder.insist(call, oneOf(urls));
  }

  let isOver = false;
  const client = async (recorder: Recorder): Promise<void> => {
    const { workload, history } = recorder;
    while (!isOver) {
      const call = oneIn(5) ? oneOf(workload.reads) : workload.nextWrite(history);
      await recorder.attempt(call, oneOf(urls));
      await sleep(randomInt(LONGEST_REST_MS));
    }
  };
  const progress = async (): Promise<void> => {
    const accepted = (): number => observations.counts["writes accepted"] ?? 0;
    const enough = accepted() + WRITES_BETWEEN_KILLS;
    await until("writes to be accepted", () => accepted() >= enough);
  };
  const killInTurn = async (): Promise<void> => {
    for (let kill = 0; kill < kills; kill += 1) {
      await progress();
      await hosts[kill % hosts.length]?.crash();
    }
    await progress();
  };
  const running = [
    killInTurn().finally(() => (isOver = true)),
    ...recorders.flatMap((recorder) => Array.from({ length: CLIENTS }, () => client(recorder))),
  ];
  // Even after a failure, nothing may be left sending signals once the hosts are stopped.
  await Promise.allSettled(running);
  await Promise.all(running);

  const evidence = await Promise.all(recorders.map((recorder) => recorder.gather(api)));
  const found = await Promise.all(evidence.map(check));
  const { violations, counts } = observations;
  return { evidence, violations: [...violations, ...found.flat()], counts };
}
