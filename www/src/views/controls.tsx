import type { VNode } from "preact";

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
    <div class={`field ${field}`}>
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
    <div class={`field ${field}`}>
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
      <div class="field strategy">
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
      {choice(
        "database",
        "Database",
        DATABASES,
        (database) => strategy?.databases.includes(database as Database) === false,
        databaseFor(strategy, settings.database),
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
        <p class="hint">This deployment has no PEER binding, so a race stays on one instance.</p>
      )}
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
