import type { VNode } from "preact";

import type { Stock } from "../api/types.ts";
import { count, whole } from "../format.ts";
import { atMost, COUNTER, effect, type Scenario, within } from "./scenario.ts";

export const stock: Scenario<Stock> = {
  label: "Stock",
  noun: "item",
  plural: "items",
  defaultName: "ticket",
  damage: "so two were sold and the count fell by one",
  legend: { taken: "sold", free: "in stock", wrong: "never existed" },
  ...COUNTER,
  reading: (lane) => `${lane.read} left`,
  writing: (lane) => `${lane.written} left`,

  story: ({ clients, stock }) =>
    `${clients} shoppers each buy one, at the same moment, from a stock of ${stock}.`,

  prepare: (key, settings) => [
    {
      method: "PUT",
      path: `/v1/stock/${encodeURIComponent(key)}`,
      body: { quantity: settings.stock },
    },
  ],

  request: (key) => ({
    method: "POST",
    path: `/v1/stock/${encodeURIComponent(key)}/decrease`,
    body: { quantity: 1 },
  }),

  statePath: (key) => `/v1/stock/${key}`,

  audit({ on_hand: left }, lanes, { stock: supply }) {
    const [sold, perhaps] = effect(lanes);
    const due = (sales: number): number => Math.max(0, supply - sales);
    return {
      headline: headline(supply, sold, left),
      checks: [
        atMost("Sold", supply, sold),
        within("Left in stock", [due(perhaps), due(sold)], left),
      ],
      drawing: <Shelf supply={supply} sold={sold} left={left} />,
    };
  },
};

function headline(supply: number, sold: number, left: number): string {
  const [supplied, bought] = [whole(supply), whole(sold)];
  if (sold > supply)
    return `Sold ${bought}, but there ${supply === 1 ? "was" : "were"} only ${supplied}`;
  if (left !== supply - sold)
    return `Sold ${bought} of ${supplied}, but the stock says ${whole(left)} left`;
  return `Sold ${bought} of ${supplied}, and the count is right`;
}

function Shelf({ supply, sold, left }: { supply: number; sold: number; left: number }): VNode {
  const real = Math.min(sold, supply);
  const realLeft = Math.min(left, supply - real);
  const size = Math.max(supply, sold) > 60 ? "units small" : "units";
  return (
    <>
      <span class="caption">{count(sold, "sale")}</span>
      <span class={size}>
        {units(real, "taken")}
        {units(sold - real, "wrong")}
      </span>
      <span class="caption">{whole(left)} in stock</span>
      <span class={size}>
        {units(realLeft, "free")}
        {units(left - realLeft, "wrong")}
        {left === 0 && <span class="caption">sold out</span>}
      </span>
    </>
  );
}

function units(length: number, fill: string): VNode[] {
  return Array.from({ length }, () => <i class={fill} />);
}
