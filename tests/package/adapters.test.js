// Locks through the clients that users already have, each with the real library on a real server.
import { after, describe } from "node:test";

import { libsqlTests } from "./adapters/libsql.js";
import { postgresTests } from "./adapters/postgres.js";
import { redisTests } from "./adapters/redis.js";
import { Project } from "./support/project.js";

const project = await Project.install();
after(() => project.remove());
const { Locks } = await project.importPackage();

// Side by side, since most of the time goes in waiting for leases and time-outs. But SQL waiters
// poll and libSQL blocks, so with all at once this one process would be late for its own leases.
describe("Redis clients", { concurrency: 6 }, () => redisTests(Locks, project));
describe("PostgreSQL clients", { concurrency: 3 }, () => postgresTests(Locks));
describe("libSQL", { concurrency: 4 }, () => libsqlTests(Locks, project));
