import { Locks } from "fencepost";
import { reactive, readonly, ref } from "vue";

import { useProxied } from "./suites/proxied.js";

const wrappers = { reactive, readonly, ref: (value) => ref(value).value };
await useProxied(Locks, wrappers[process.argv[2]]);
console.log("done");
