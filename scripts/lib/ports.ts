import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

// Above the ports that fetch refuses, and below those of scripts/server and of outgoing connections.
// Counting upwards, no port is given twice.
let lastGiven = randomInt(11_000, 20_000);

/** Gives the port if it is free on 127.0.0.1, and throws if not. For 0, gives any free one. */
export async function claimablePort(port: number): Promise<number> {
  if (port === 0) {
    return claimablePort(++lastGiven).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "EADDRINUSE") throw error;
      return claimablePort(0);
    });
  }
  const probe = createServer().listen(port, "127.0.0.1");
  await once(probe, "listening");
  await once(probe.close(), "close");
  return port;
}
