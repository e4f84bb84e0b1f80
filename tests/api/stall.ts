import { request } from "node:http";
import { connect, type Socket } from "node:net";

import type { Api } from "../support/index.ts";

/** Posts all but the last byte of a body, and gives the status of the reply. */
export function stall(
  api: Api,
  path: string,
  bytes: number,
  isChunked = false,
  signal = AbortSignal.timeout(30_000),
): Promise<number> {
  const headers = {
    ...(api.token ? { authorization: `Bearer ${api.token}` } : {}),
    ...(isChunked ? {} : { "content-length": bytes }),
  };
  return new Promise((resolve, reject) => {
    const upload = request(api.url + path, { method: "POST", headers, agent: false, signal });
    upload.on("error", reject).on("response", ({ statusCode = 0 }) => {
      resolve(statusCode);
      upload.destroy();
    });
    upload.write(Buffer.alloc(bytes - 1, " "));
  });
}

/**
 * Asks for pages of reservations and reads none. The kernel's buffers take the first few, and could
 * fill just as one ends, so each `reader` asks for another size.
 */
export function ignorePages(api: Api, reader: number): Socket {
  const path = `/v1/reservations?limit=${100 + ((reader * 5) % 28)}`;
  const { host, hostname, port } = new URL(api.url);
  const socket = connect(Number(port), hostname).pause();
  const head = `GET ${path} HTTP/1.1\r\nhost: ${host}\r\nauthorization: Bearer ${api.token}\r\n\r\n`;
  socket.on("error", () => {}).write(head.repeat(8));
  return socket;
}
