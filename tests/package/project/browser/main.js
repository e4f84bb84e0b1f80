import { Locks } from "fencepost";

import { contend } from "../suites/contend.js";
import { runCase } from "../suites/index.js";

globalThis.contend = (redis, key) => contend(Locks, redis, key, 4);
globalThis.runCase = (store, title) => runCase(Locks, store, title);
