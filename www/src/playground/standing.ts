// Where the history leaves a client, and what it can be told to do there.

import type { Action, Happening, Name } from "./messages.ts";

export interface Standing {
  name: Name;
  state: "off" | "idle" | "waiting" | "holding" | "writing" | "leaving" | "frozen" | "lost";
  fence?: number;
}

const POSSIBLE_IN: Record<Action, Standing["state"][]> = {
  queue: ["idle", "lost"],
  write: ["holding"],
  release: ["holding"],
  freeze: ["holding"],
  wake: ["frozen"],
  // A frozen client sends nothing, so it can stay as it is until the visitor is back.
  rest: ["waiting", "holding", "writing"],
};

export function can({ state }: Standing, action: Action): boolean {
  return POSSIBLE_IN[action].includes(state);
}

export function standingOf(name: Name, history: Happening[]): Standing {
  return history.filter((it) => it.name === name).reduce(advance, { name, state: "off" });
}

/** A report can cross a later command on its way, and then must not undo that command. */
function advance(standing: Standing, { name, news }: Happening): Standing {
  if (standing.state === "leaving" && news.kind !== "left") return standing;
  switch (news.kind) {
    case "queue":
      return { name, state: "waiting" };
    case "granted":
      return { name, state: "holding", fence: news.fence };
    case "freeze":
      return { ...standing, state: "frozen" };
    case "write":
    case "wake":
      return { ...standing, state: "writing" };
    case "accepted":
      return { ...standing, state: news.isLate ? "lost" : "holding" };
    case "refused":
      return { ...standing, state: "lost" };
    case "lost":
      return standing.state === "holding" && standing.fence === news.fence
        ? { ...standing, state: "lost" }
        : standing;
    case "release":
    case "rest":
      return { ...standing, state: "leaving" };
    default:
      return { name, state: "idle" };
  }
}
