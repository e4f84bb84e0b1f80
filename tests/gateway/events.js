import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

/** Subscribes. `next` gives the next event's data, or undefined once the stream has ended. */
export async function subscribe({ url, token }, path) {
  const headers = { authorization: `Bearer ${token}`, accept: "text/event-stream" };
  const response = await fetch(url + path, { method: "POST", headers });
  assert.equal(response.headers.get("content-type"), "text/event-stream");
  const body = Readable.fromWeb(response.body);
  const lines = createInterface(body)[Symbol.asyncIterator]();
  return {
    close: () => body.destroy(),
    async next() {
      for (;;) {
        const { done, value } = await lines.next();
        if (done || value.startsWith("data: ")) return value?.slice("data: ".length);
      }
    },
  };
}
