import type { VNode } from "preact";

import type { Audit, KeyAudit } from "../race/audit.ts";
import type { Check, Scenario } from "../scenarios/scenario.ts";
import { Icon } from "./parts.tsx";

/** The final state: one key's checks beside its drawing, or several keys, each with its own verdict. */
export function Evidence({ audit, scenario }: { audit: Audit; scenario: Scenario }): VNode {
  const [only] = audit.keys.length === 1 ? audit.keys : [];
  return (
    <div class="evidence">
      {only && <Checks checks={only.checks} />}
      <figure class="picture">
        <div class="drawings">
          {audit.keys.map((found) => (
            <div class="drawing">
              <bdi class="key">{found.key}</bdi>
              {!only && <KeyVerdict {...found} />}
              {found.drawing}
            </div>
          ))}
        </div>
        <figcaption class="legend">
          {Object.entries(scenario.legend).map(([fill, meaning]) => (
            <span>
              <i class={`swatch ${fill}`} /> {meaning}
            </span>
          ))}
        </figcaption>
      </figure>
    </div>
  );
}

function KeyVerdict({ holds, headline }: Pick<KeyAudit, "holds" | "headline">): VNode {
  const name = holds ? "held" : "broken";
  return (
    <p class={`finding ${name}`}>
      <Icon name={name} /> {headline}
    </p>
  );
}

function Checks({ checks }: { checks: Check[] }): VNode {
  return (
    <table class="checks">
      <thead>
        <tr>
          <td />
          <th scope="col">Expected</th>
          <th scope="col">Actual</th>
        </tr>
      </thead>
      <tbody>
        {checks.map(({ label, expected, actual, holds }) => (
          <tr>
            <th scope="row">{label}</th>
            <td>{expected}</td>
            <td class={holds ? "held" : "broken"}>
              {actual} <Icon name={holds ? "held" : "broken"} />
              <span class="unseen">{holds ? "right" : "wrong"}</span>
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
