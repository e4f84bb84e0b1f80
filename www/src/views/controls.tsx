import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

import type { Catalogue, Database, Strategy } from "../api/types.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import {
  DATABASES,
  type Draft,
  type Field,
  LABELS,
  type Problems,
  type Settings,
  whyUnavailable,
} from "../settings.ts";
import { Choice } from "./parts.tsx";

interface Props {
  draft: Draft;
  settings: Settings;
  problems: Problems;
  catalogue: Catalogue | undefined;
  onChange(field: Field, value: string, isTyped?: boolean): void;
  onRun(): void;
  onCompare(): void;
}

const SCENARIO_LABELS = Object.fromEntries(
  Object.entries(SCENARIOS).map(([name, { label }]) => [name, label]),
);

export function Controls(props: Props): VNode {
  const { draft, settings, problems, catalogue, onChange, onRun, onCompare } = props;
  const scenario = SCENARIOS[settings.scenario];
  const strategy = catalogue?.items.find(({ name }) => name === draft.strategy);
  const missing = Object.entries(DATABASES)
    .filter(([database]) =>
      catalogue?.items.every(({ databases }) => !databases.includes(database as Database)),
    )
    .map(([, label]) => label);
  const hasProblem = Object.keys(problems).length > 0;
  // On a phone, they would push the results off the screen.
  const [isExpanded, setExpanded] = useState(() => matchMedia("(width >= 60rem)").matches);

  const problem = (field: Field): VNode | false =>
    field in problems && <Problem field={field} text={problems[field]} />;
  const choice = (
    field: Field,
    options: Record<string, string>,
    isDisabled?: (value: string) => boolean,
  ): VNode => (
    <div class="field" data-field={field}>
      <Choice
        legend={LABELS[field]}
        options={options}
        value={field in problems ? "" : String(settings[field])}
        isDisabled={isDisabled}
        onChange={(chosen) => onChange(field, chosen)}
      />
      {problem(field)}
    </div>
  );
  const input = (field: Field, placeholder?: string, label = LABELS[field]): VNode => (
    <div class="field" data-field={field}>
      <label for={field}>{label}</label>
      <input
        id={field}
        inputMode={field === "name" ? "text" : "numeric"}
        autocomplete="off"
        value={draft[field]}
        placeholder={placeholder}
        aria-invalid={field in problems}
        aria-describedby={field in problems ? `${field}-problem` : undefined}
        onInput={(event) => onChange(field, event.currentTarget.value, true)}
      />
      {problem(field)}
    </div>
  );

  return (
    <form
      class="controls"
      aria-label="Settings"
      onSubmit={(event) => {
        event.preventDefault();
        onRun();
      }}
    >
      {choice("scenario", SCENARIO_LABELS)}
      <div class="field" data-field="strategy">
        <StrategySelect
          strategies={catalogue?.items ?? []}
          value={draft.strategy}
          onChange={onChange}
        />
        <p class="hint" id="strategy-hint">
          {strategy?.summary}
          {strategy?.reason && <strong> {whyUnavailable(strategy)}</strong>}
        </p>
        {problem("strategy")}
      </div>
      <div class="actions">
        <button class="primary">Run</button>
        <button type="button" onClick={onCompare}>
          Compare all
        </button>
      </div>
      <details
        open={isExpanded || hasProblem}
        onToggle={(event) => setExpanded(event.currentTarget.open)}
      >
        <summary>Conditions</summary>
        <div class="conditions">
          {choice(
            "database",
            DATABASES,
            (database) => strategy?.databases.includes(database as Database) === false,
          )}
          {missing.length > 0 && (
            <p class="hint">Not set up on this server: {missing.join(", ")}.</p>
          )}
          {input("clients")}
          {settings.scenario === "stock" && input("stock")}
          {input("work_ms")}
          {input("lease_ms", "auto")}
          {input("wait_ms")}
          {input("name", scenario.defaultName, `${LABELS.name} of the ${scenario.noun}`)}
          {choice("instances", { 1: "1", 2: "2" }, (n) => Number(n) > (catalogue?.instances ?? 2))}
          {choice("keys", { hot: "Hot", spread: "Spread" })}
          {catalogue?.instances === 1 && (
            <p class="hint">
              This deployment has no PEER binding, so a race stays on one instance.
            </p>
          )}
          <p class="hint">
            <b>Work</b> is a pause between load and commit. A <b>lease</b> is how long a lock lasts
            unless it is renewed. <b>Spread</b> shares the clients among up to ten keys.
          </p>
        </div>
      </details>
    </form>
  );
}

function Problem({ field, text }: { field: Field; text: string | undefined }): VNode {
  const message = useRef<HTMLParagraphElement>(null);
  // Under a field at the bottom of a phone's screen, it would be out of sight.
  useLayoutEffect(() => void message.current?.scrollIntoView({ block: "nearest" }), [text]);
  return (
    <p class="problem" id={`${field}-problem`} ref={message}>
      {text}
    </p>
  );
}

function StrategySelect(props: {
  strategies: Strategy[];
  value: string;
  onChange: Props["onChange"];
}): VNode {
  const { strategies, value, onChange } = props;
  const group = (label: string, safe: boolean): VNode => (
    <optgroup label={label}>
      {strategies
        .filter((strategy) => strategy.safe === safe)
        .map(({ name, reason }) => (
          <option value={name}>{reason ? `${name} (unavailable)` : name}</option>
        ))}
    </optgroup>
  );
  return (
    <>
      <label for="strategy">{LABELS.strategy}</label>
      <select
        id="strategy"
        value={value}
        aria-describedby="strategy-hint"
        onChange={(event) => onChange("strategy", event.currentTarget.value)}
      >
        {!strategies.some(({ name }) => name === value) && <option value={value}>{value}</option>}
        {group("Broken on purpose", false)}
        {group("Safe to deploy", true)}
      </select>
    </>
  );
}
