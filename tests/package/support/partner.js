import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { until } from "../../support/index.ts";

/** An HTTP server that answers only when the test says so, which pauses the work that calls it. */
export class Partner {
  calls = [];
  #server = createServer(async (request, response) => {
    const answer = (body = "", status = 200, headers = {}) =>
      response.writeHead(status, headers).end(body);
    const call = { path: request.url, headers: request.headers, body: await text(request), answer };
    this.calls.push(call);
    this.onCall?.(call);
  });

  static async start(onCall) {
    const partner = new Partner();
    partner.onCall = onCall;
    await once(partner.#server.listen(0, "127.0.0.1"), "listening");
    partner.url = `http://127.0.0.1:${partner.#server.address().port}`;
    return partner;
  }

  /** Waits for the call with this index. */
  call(index) {
    return until(`call ${index} to the partner`, () => this.calls[index]);
  }

  async stop() {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }
}
