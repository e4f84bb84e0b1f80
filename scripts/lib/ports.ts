import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

/** Gives the port if it is free on 127.0.0.1, and throws if not. For 0, gives any free one. */
export async function claimablePort(port: number): Promise<number> {
  const probe = createServer().listen(port, "127.0.0.1");
  await once(probe, "listening");
  const address = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return address.port;
}
