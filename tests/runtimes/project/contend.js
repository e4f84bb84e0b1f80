// Prints the counts that ten contending clients wrote.
import { Locks } from "fencepost";

import { contend } from "./suites/contend.js";

const [url, token, key] = process.argv.slice(-3);
console.log(JSON.stringify((await contend(Locks, { url, token }, key, 10)).sort((a, b) => a - b)));
