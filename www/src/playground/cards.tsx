import type { ComponentChildren, VNode } from "preact";

import { whole } from "../format.ts";
import { Icon } from "../views/parts.tsx";
import type { Action, Report } from "./messages.ts";
import type { Happening } from "./session.ts";
import type { Standing } from "./story.ts";

const STATES: Record<Standing["state"], string> = {
  idle: "idle",
  waiting: "in the queue",
  holding: "holds the lock",
  frozen: "frozen",
  lost: "lost the lock",
};

interface Props {
  standing: Standing;
  isOn: boolean;
  onAction(action: Action | "wake"): void;
}

export function ClientCard({ standing: { name, state, fence }, isOn, onAction }: Props): VNode {
  // The buttons stay in place and focusable, so that a keyboard does not lose its place.
  const button = (label: string, action: Action | "wake", isPossible: boolean): VNode => (
    <button
      type="button"
      aria-disabled={!isPossible}
      onClick={() => isPossible && onAction(action)}
    >
      {label}
    </button>
  );
  const isHolding = state === "holding";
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
        {state === "frozen"
          ? button("Wake and write", "wake", true)
          : button("Freeze", "freeze", isHolding)}
        {button("Write", "write", isHolding)}
        {isHolding || state === "frozen"
          ? button("Release", "release", isHolding)
          : button("Queue", "queue", isOn && state !== "waiting")}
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
      {history.map(({ name, atMs, report }) => (
        <li class={report.kind}>
          <time>{(atMs / 1000).toFixed(1)} s</time>
          <span>
            <b>{name}</b> {describe(report)}
          </span>
        </li>
      ))}
    </ol>
  );
}

function describe(report: Report): ComponentChildren {
  switch (report.kind) {
    case "waiting":
      return "asks for the lock.";
    case "granted":
      return (
        <>
          gets the lock, and stamps the record with fence <Fence value={report.fence} />.
        </>
      );
    case "frozen":
      return "freezes, and renews no more.";
    case "woke":
      return "wakes, and sends its write as if no time had passed.";
    case "wrote":
      return (
        <>
          wrote. <Icon name="held" /> <strong>Accepted:</strong> the record still bears its fence.
        </>
      );
    case "refused":
      return (
        <>
          wrote with fence <Fence value={report.fence} />. <Icon name="broken" />{" "}
          <strong>Refused:</strong> the record now bears <Fence value={report.stamp} />.
        </>
      );
    case "lost":
      return "learns that its lease has ended.";
    default:
      return "releases the lock.";
  }
}
