import type { VNode } from "preact";

import type { Stock } from "../api/types.ts";
import { count, whole } from "../format.ts";
import { sum } from "../numbers.ts";
import { Picture } from "./picture.tsx";
import { COUNTDOWN, equals, readBack, type Scenario } from "./scenario.ts";

export const stock: Scenario = {
  label: "Stock",
  noun: "item",
  defaultName: "ticket",
  damage: "so two were sold and the count fell by one",
  ...COUNTDOWN,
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

  async audit(sandbox, accepted, { stock: each }) {
    const items = await readBack<Stock>(sandbox, accepted, (key) => `/v1/stock/${key}`);
    const supply = each * items.length;
    const sold = sum(items.map(({ lanes }) => lanes.length));
    const oversold = sum(items.map(({ lanes }) => Math.max(0, lanes.length - each)));
    const left = sum(items.map(({ body }) => body.on_hand));
    const due = supply - (sold - oversold);
    return {
      headline: headline(supply, sold, left),
      checks: [
        {
          label: "Sold",
          expected: `at most ${whole(supply)}`,
          actual: whole(sold),
          holds: !oversold,
        },
        equals("Left in stock", whole(due), whole(left)),
      ],
      state: Object.fromEntries(items.map(({ key, body }) => [key, body])),
      picture: (
        <Picture
          legend={{ taken: "sold", free: "in stock", wrong: "never existed" }}
          rows={items.map(({ key, lanes, body }) => ({
            key,
            drawing: <Shelf supply={each} sold={lanes.length} left={body.on_hand} />,
          }))}
        />
      ),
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
