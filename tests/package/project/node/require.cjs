const { Locks } = require("fencepost");

Locks.fromEnv().request("required", (lock) => console.log(lock.name));
