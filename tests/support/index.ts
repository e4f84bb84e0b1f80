// What the JavaScript tests and the benchmarks start, and talk to it with.
export { startBackends, startDatabase, startRedis } from "../../scripts/lib/backends.ts";
export type { Backends, RedisNode } from "../../scripts/lib/backends.ts";
export { fromRoot } from "../../scripts/lib/root.ts";
export { Server } from "../../scripts/lib/server.ts";
export { Api, type Reply } from "./api.ts";
export { launchBrowser } from "./browser.ts";
export { calling, type Ended, startCommand } from "./command.ts";
export { isWorker, startHost, workerOnly } from "./host.ts";
export { NativeServer, type NativeServerOptions } from "./native-server.ts";
export { quickLogin } from "./quick-login.ts";
export { servingD1, startD1, usingD1 } from "./shared-d1.ts";
export { TcpProxy } from "./tcp-proxy.ts";
export { times } from "./times.ts";
export { until } from "./until.ts";
export { Worker, type WorkerOptions } from "./worker.ts";
