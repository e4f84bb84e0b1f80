import { Locks } from "fencepost";

import { contend } from "../suites/contend.js";

const [url, token, key] = process.argv.slice(2);
console.log(JSON.stringify(await contend(Locks, { url, token }, key, 10)));
