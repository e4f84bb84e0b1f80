import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

/** Gives the port if it is free on 127.0.0.1, and throws if not. For 0, gives any free one. */
export async function claimablePort(port: number): Promise<number> {
  if (port === 0) {
    // Below the range from which outgoing connections draw, so that it stays free until it is used.
    return claimablePort(randomInt(10_000, 32_000)).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "EADDRINUSE") throw error;
      return claimablePort(0);
    });
  }
  const probe = createServer().listen(port, "127.0.0.1");
  await once(probe, "listening");
  await once(probe.close(), "close");
  return port;
}
