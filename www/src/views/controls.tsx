import type { VNode } from "preact";
import { useState } from "preact/hooks";

import type { Catalogue, Database, Strategy } from "../api/types.ts";
import { SCENARIOS } from "../scenarios/index.ts";
import {
  databaseFor,
  DATABASES,
  type Draft,
  type Field,
  type Problems,
  type Settings,
  whyUnavailable,
} from "../settings.ts";
import type { Task } from "../use-lab.ts";
import { Choice } from "./parts.tsx";

interface Props {
  draft: Draft;
  settings: Settings;
  problems: Problems;
  catalogue: Catalogue | undefined;
  onChange(change: Partial<Draft>): void;
  onStart(task: Task): void;
}

const SCENARIO_LABELS = Object.fromEntries(
  Object.entries(SCENARIOS).map(([name, { label }]) => [name, label]),
);

export function Controls(props: Props): VNode {
  const { draft, settings, problems, catalogue, onChange, onStart } = props;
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
    field in problems && (
      <p class="problem" id={`${field}-problem`}>
        {problems[field]}
      </p>
    );
  const choice = (
    field: Field,
    legend: string,
    options: Record<string, string>,
    isDisabled?: (value: string) => boolean,
    value = String(settings[field]),
  ): VNode => (
    <div class="field" data-field={field}>
      <Choice
        legend={legend}
        options={options}
        value={field in problems ? "" : value}
        isDisabled={isDisabled}
        onChange={(chosen) => onChange({ [field]: chosen })}
      />
      {problem(field)}
    </div>
  );
  const input = (field: Field, label: string, placeholder?: string): VNode => (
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
        onInput={(event) => onChange({ [field]: event.currentTarget.value })}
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
        onStart("race");
      }}
    >
      {choice("scenario", "Scenario", SCENARIO_LABELS)}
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
        <button type="button" onClick={() => onStart("comparison")}>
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
            "Database",
            DATABASES,
            (database) => strategy?.databases.includes(database as Database) === false,
            databaseFor(strategy, settings.database),
          )}
          {missing.length > 0 && (
            <p class="hint">Not set up on this server: {missing.join(", ")}.</p>
          )}
          {input("clients", "Clients")}
          {settings.scenario === "stock" && input("stock", "Units in stock")}
          {input("work_ms", "Work (ms)")}
          {input("lease_ms", "Lease (ms)", "auto")}
          {input("wait_ms", "Wait limit (ms)")}
          {input("name", `Name of the ${scenario.noun}`, scenario.defaultName)}
          {choice(
            "instances",
            "Instances",
            { 1: "1", 2: "2" },
            (n) => Number(n) > (catalogue?.instances ?? 2),
          )}
          {choice("keys", "Keys", { hot: "Hot", spread: "Spread" })}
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
      <label for="strategy">Strategy</label>
      <select
        id="strategy"
        value={value}
        aria-describedby="strategy-hint"
        onChange={(event) => onChange({ strategy: event.currentTarget.value })}
      >
        {!strategies.some(({ name }) => name === value) && <option value={value}>{value}</option>}
        {group("Broken on purpose", false)}
        {group("Safe to deploy", true)}
      </select>
    </>
  );
}
