export { LockError, type LockErrorCode } from "./error.js";
export { Locks } from "./locks.js";
export type * from "./transaction/types.js";
export type * from "./types.js";
