// Nothing but the lock tells Next that this page cannot be rendered at build time.
import { Locks } from "fencepost";

export default function Page() {
  return Locks.fromEnv().request("unmarked", (lock) => `fence ${lock.fence}`);
}
