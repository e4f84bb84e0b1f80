import { createHash, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";

/**
 * The statement after which PostgreSQL hashes the password of `url` once, and not 4,096 times.
 * Without a pool most requests log in afresh, and hashing would be most of their work.
 */
export function quickLogin(url: string): string {
  const salt = randomBytes(16);
  const salted = pbkdf2Sync(new URL(url).password, salt, 1, 32, "sha256");
  const key = (name: string): Buffer => createHmac("sha256", salted).update(name).digest();
  const storedKey = createHash("sha256").update(key("Client Key")).digest("base64");
  const serverKey = key("Server Key").toString("base64");
  const secret = `SCRAM-SHA-256$1:${salt.toString("base64")}$${storedKey}:${serverKey}`;
  return `ALTER ROLE CURRENT_USER PASSWORD '${secret}'`;
}
