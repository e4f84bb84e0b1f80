// Small pieces that several views use.

import type { VNode } from "preact";

import type { Failure } from "../api/http.ts";
import { count, whole } from "../format.ts";
import type { Verdict } from "../race/verdict.ts";
import { keysOf } from "../scenarios/index.ts";
import type { Settings } from "../settings.ts";

const ICONS = {
  held: "M3 8.5l3.5 3.5L13 4.5",
  broken: "M4 4l8 8M12 4l-8 8",
  inconclusive: "M5.5 5.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .8-1 1.7M8 12.5v.1",
};

export function Icon({ name }: { name: Verdict["name"] }): VNode {
  return (
    <svg class={`icon ${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICONS[name]} />
    </svg>
  );
}

export function Badge({ name }: { name: Verdict["name"] }): VNode {
  return (
    <span class={`badge ${name}`}>
      <Icon name={name} />
      {name}
    </span>
  );
}

export function Alert({ failure }: { failure: Failure }): VNode {
  return (
    <div class="alert" role="alert">
      <strong>{failure.title}</strong>
      <p>{failure.message}</p>
    </div>
  );
}

export function Progress(props: {
  label: string;
  done: number;
  total: number;
  onStop(): void;
}): VNode {
  return (
    <div class="progress">
      <progress aria-label={props.label} value={props.done} max={props.total} />
      <span>
        {props.done} of {props.total}
      </span>
      <button type="button" onClick={props.onStop}>
        Stop
      </button>
    </div>
  );
}

export function SaveButton({ name, contents }: { name: string; contents(): object }): VNode {
  function save(): void {
    const file = new Blob([JSON.stringify(contents(), null, 2)], { type: "application/json" });
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), {
      href,
      download: `fencepost-${name}.json`,
    }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <button type="button" class="quiet" onClick={save}>
      Save as JSON
    </button>
  );
}

interface ChoiceProps {
  legend: string;
  /** Labels by value. */
  options: Record<string, string>;
  value: string;
  isDisabled?(value: string): boolean;
  onChange(value: string): void;
}

export function Choice({ legend, options, value, isDisabled, onChange }: ChoiceProps): VNode {
  return (
    <fieldset class="choice">
      <legend>{legend}</legend>
      <div>
        {Object.entries(options).map(([option, label]) => (
          <label>
            <input
              type="radio"
              name={legend}
              checked={option === value}
              disabled={isDisabled?.(option)}
              onChange={() => onChange(option)}
            />
            {label}
          </label>
        ))}
      </div>
    </fieldset>
  );
}

/** The conditions of a result, which the controls may no longer show. */
export function conditions(settings: Settings): string {
  return [
    count(settings.clients, "client"),
    count(keysOf(settings).length, "key"),
    ...(settings.scenario === "stock" ? [`a stock of ${settings.stock}`] : []),
    count(settings.instances, "instance"),
    `${whole(settings.work_ms)} ms of work`,
    ...(settings.lease_ms ? [`${whole(settings.lease_ms)} ms lease`] : []),
    `${whole(settings.wait_ms)} ms wait limit`,
  ]
    .map((condition) => condition.replaceAll(" ", "\u00a0"))
    .join("\u00a0· ");
}
