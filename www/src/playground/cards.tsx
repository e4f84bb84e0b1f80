import type { ComponentChildren, VNode } from "preact";

import { whole } from "../format.ts";
import { Icon } from "../views/parts.tsx";
import { Button } from "./button.tsx";
import type { Action, Happening, News } from "./messages.ts";
import { can, type Standing } from "./standing.ts";

const STATES: Record<Standing["state"], string> = {
  off: "not started",
  idle: "idle",
  waiting: "in the queue",
  holding: "holds the lock",
  writing: "writing",
  leaving: "letting go",
  frozen: "frozen",
  lost: "lost the lock",
};

interface Props {
  standing: Standing;
  onAction(action: Action): void;
}

export function ClientCard({ standing, onAction }: Props): VNode {
  const { name, state, fence } = standing;
  // Each action keeps its own button, so that a second press cannot land on another.
  const button = (label: string, action: Action): VNode => (
    <Button aria-disabled={!can(standing, action)} onPress={() => onAction(action)}>
      {label}
    </Button>
  );
  return (
    <div class="card client" role="group" aria-label={name} data-state={state}>
      <h3>
        {name} <span>{STATES[state]}</span>
      </h3>
      <p>
        {fence === undefined ? (
          "no fence"
        ) : (
          <>
            fence <Fence value={fence} />
          </>
        )}
      </p>
      <div>
        {button("Queue", "queue")}
        {button("Write", "write")}
        {button("Release", "release")}
      </div>
      <div>
        {button("Freeze", "freeze")}
        {button(state === "frozen" ? "Wake and write" : "Wake", "wake")}
      </div>
    </div>
  );
}

/** A fence is close to the time in microseconds, so only its end differs from the last one. */
function Fence({ value }: { value: number }): VNode {
  const digits = whole(value);
  return (
    <data class="fence" value={value}>
      {digits.slice(0, -11)}
      <b>{digits.slice(-11)}</b>
    </data>
  );
}

export function Log({ history }: { history: Happening[] }): VNode {
  return (
    <ol class="card log" aria-label="What happened">
      {history.map(({ name, atMs, news }) => {
        const words = describe(news);
        return (
          words && (
            <li class={news.kind}>
              <time>{(atMs / 1000).toFixed(1)} s</time>
              <span>
                <b>{name}</b> {words}
              </span>
            </li>
          )
        );
      })}
    </ol>
  );
}

function describe(news: News): ComponentChildren {
  switch (news.kind) {
    case "queue":
      return "asks for the lock.";
    case "granted":
      return (
        <>
          gets the lock, and stamps the record with fence <Fence value={news.fence} />.
        </>
      );
    case "freeze":
      return "freezes, and renews no more.";
    case "wake":
      return "wakes, and sends its write as if no time had passed.";
    case "accepted":
      return (
        <>
          wrote{news.isLate && " after its lease had ended"}. <Icon name="held" />{" "}
          <strong>Accepted:</strong> the record still bears its fence.
        </>
      );
    case "refused":
      return (
        <>
          wrote with fence <Fence value={news.fence} />. <Icon name="broken" />{" "}
          <strong>Refused:</strong> the record now bears <Fence value={news.stamp} />.
        </>
      );
    case "lost":
      return "learns that its lease has ended.";
    case "release":
      return "releases the lock.";
    case "rest":
      return "stops holding or waiting, since you are away.";
    default:
      return undefined;
  }
}
