// A proxy that does the worst that Hyperdrive's documents allow. The local binding connects directly.
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Of the functions that make a query uncacheable, the one that is documented for both servers. */
const CALLS_CLOCK = /\bNOW\(\)/;
const COMMENTS = /\/\*.*?\*\/|--.*/g;

/**
 * It answers a query that it has seen from its cache, even in a transaction, and loses a
 * `SET TRANSACTION`, which would go to another connection than the transaction does.
 */
export class Hyperdrive {
  cacheHits = 0;
  /** Awaited before each statement. If it gives a message, the pool refuses the statement itself. */
  onStatement = undefined;
  #cache = new Map();
  #sockets = new Set();
  #listener = createServer({ noDelay: true });

  static async start(serverUrl) {
    const pool = new Hyperdrive();
    const { port, protocol } = new URL(serverUrl);
    const wire = protocol === "mysql:" ? MYSQL : POSTGRES;
    pool.#listener.on("connection", (client) => {
      const server = connect({ port: Number(port), host: "127.0.0.1", noDelay: true });
      for (const socket of [client, server]) pool.#sockets.add(socket.on("error", () => {}));
      // Either side's hanging up ends the loop with an error.
      pool.#serve(wire, client, server).catch(() => [client.end(), server.end()]);
    });
    await once(pool.#listener.listen(0, "127.0.0.1"), "listening");
    pool.url = serverUrl.replace(`:${port}`, `:${pool.#listener.address().port}`);
    return pool;
  }

  async stop() {
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#listener.close(), "close");
  }

  async #serve(wire, client, server) {
    await wire.logIn(client, server);
    for (;;) {
      const { bytes, sql } = await wire.statement(client);
      const refusal = await this.onStatement?.(sql);
      const key = bytes.toString("latin1");
      const text = sql.replace(COMMENTS, "").trim();
      if (refusal) {
        client.write(wire.refusal(refusal));
      } else if (text.startsWith("SET TRANSACTION")) {
        client.write(wire.ok);
      } else if (this.#cache.has(key)) {
        this.cacheHits += 1;
        client.write(this.#cache.get(key));
      } else {
        server.write(bytes);
        const reply = await wire.reply(server);
        if (/^(SELECT|WITH)/.test(text) && !CALLS_CLOCK.test(text)) this.#cache.set(key, reply);
        client.write(reply);
      }
    }
  }
}

async function read(socket, count) {
  while (count > 0 && socket.readableLength < count) {
    if (socket.readableEnded || socket.destroyed) throw new Error("closed");
    // Asking for more than there is makes the stream read on, and report its end.
    if (socket.read(count)) throw new Error("closed");
    await new Promise((resolve) => {
      const wake = () => resolve(socket.off("readable", wake).off("close", wake));
      socket.on("readable", wake).on("close", wake);
    });
  }
  return count > 0 ? socket.read(count) : Buffer.alloc(0);
}

/** The messages up to the first that `isLast` picks. */
async function readUntil(message, socket, isLast) {
  const messages = [];
  do messages.push(await message(socket));
  while (!isLast(messages.at(-1), messages));
  return messages;
}

async function postgresMessage(socket, headerBytes = 5) {
  const header = await read(socket, headerBytes);
  return Buffer.concat([header, await read(socket, header.readUInt32BE(headerBytes - 4) - 4)]);
}

const tag = (message) => String.fromCharCode(message[0]);

const POSTGRES = {
  async logIn(client, server) {
    server.write(await postgresMessage(client, 4));
    for (let message; !message || tag(message) !== "Z";) {
      client.write((message = await postgresMessage(server)));
      // The two steps of SCRAM.
      if (tag(message) === "R" && [10, 11].includes(message.readUInt32BE(5))) {
        server.write(await postgresMessage(client));
      }
    }
  },
  async statement(client) {
    const messages = await readUntil(postgresMessage, client, (it) => "SQ".includes(tag(it)));
    const sql = messages[0].toString("utf8", 5).split("\0").find(Boolean);
    return { bytes: Buffer.concat(messages), sql };
  },
  reply: async (server) =>
    Buffer.concat(await readUntil(postgresMessage, server, (it) => tag(it) === "Z")),
  refusal(text) {
    const error = Buffer.from(`E\0\0\0\0SERROR\0C58000\0M${text}\0\0`);
    error.writeUInt32BE(error.length - 1, 1);
    return Buffer.concat([error, Buffer.from("Z\0\0\0\x05I")]);
  },
};

async function mysqlPacket(socket) {
  const header = await read(socket, 4);
  return Buffer.concat([header, await read(socket, header.readUIntLE(0, 3))]);
}

const isStatus = (packet) => packet[4] === 0x00 || packet[4] === 0xff;
const isEnd = (packet) => packet[4] === 0xfe && packet.length < 13;
const mysqlReply = (payload) => Buffer.from([payload.length, 0, 0, 1, ...payload]);

const MYSQL = {
  async logIn(client, server) {
    for (;;) {
      const packet = await mysqlPacket(server);
      client.write(packet);
      if (isStatus(packet)) return;
      // "The password is cached" is the one packet that gets no answer.
      if (packet.readUInt16BE(4) !== 0x0103) server.write(await mysqlPacket(client));
    }
  },
  async statement(client) {
    const bytes = await mysqlPacket(client);
    return { bytes, sql: bytes.toString("utf8", 5) };
  },
  async reply(server) {
    const isLast = (packet, all) =>
      packet[4] === 0xff || isStatus(all[0]) || all.filter(isEnd).length === 2;
    return Buffer.concat(await readUntil(mysqlPacket, server, isLast));
  },
  ok: mysqlReply([0, 0, 0, 2, 0, 0, 0]),
  refusal: (text) => mysqlReply([0xff, 0x29, 0x23, ...Buffer.from(`#HY000${text}`)]),
};
