import type { Socket } from "node:net";

/**
 * Resets a connection, or closes one that this side has already ended. Node cannot reset a socket
 * that is shutting down: it keeps the handle, and then spins instead of exiting.
 */
export function reset(socket: Socket): Socket {
  return socket.writableEnded ? socket.destroy() : socket.resetAndDestroy();
}
