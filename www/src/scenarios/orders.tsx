import type { VNode } from "preact";

import type { Account } from "../api/types.ts";
import { percent, whole } from "../format.ts";
import { sum } from "../numbers.ts";
import { Picture } from "./picture.tsx";
import { COUNTDOWN, equals, readBack, type Scenario } from "./scenario.ts";

const FUNDS = 5000;
const PRICE = 100;
const SYMBOL = "ACME";

export const orders: Scenario = {
  label: "Orders",
  noun: "account",
  defaultName: "savings",
  damage: "so two orders were filled and one was paid for",
  ...COUNTDOWN,
  reading: (lane) => `a balance of ${whole(Number(lane.read))}`,
  writing: (lane) => whole(Number(lane.written)),

  story: ({ clients }) =>
    `${clients} orders each spend ${PRICE}, at the same moment, from a balance of ${whole(FUNDS)}.`,

  prepare: (id) => [
    { method: "PUT", path: `/v1/prices/${SYMBOL}`, body: { price: String(PRICE) } },
    { method: "POST", path: "/v1/accounts", body: { id, balance: String(FUNDS) } },
  ],

  request: (account) => ({
    method: "POST",
    path: "/v1/orders",
    body: { account, symbol: SYMBOL, side: "buy", quantity: "1" },
  }),

  async audit(sandbox, accepted) {
    const accounts = await readBack<Account>(sandbox, accepted, (key) => `/v1/accounts/${key}`);
    const funds = FUNDS * accounts.length;
    const bought = sum(accounts.map(({ lanes }) => PRICE * lanes.length));
    const overdrawn = sum(accounts.map(({ lanes }) => Math.max(0, PRICE * lanes.length - FUNDS)));
    const balance = sum(accounts.map(({ body }) => Number(body.balance)));
    const paid = funds - balance;
    return {
      headline:
        paid === bought
          ? `Bought ${whole(bought)} worth, and paid exactly that`
          : `Bought ${whole(bought)} worth, but paid only ${whole(paid)}`,
      checks: [
        {
          label: "Bought",
          expected: `at most ${whole(funds)}`,
          actual: whole(bought),
          holds: !overdrawn,
        },
        equals("Balance", whole(funds - bought + overdrawn), whole(balance)),
      ],
      state: Object.fromEntries(accounts.map(({ key, body }) => [key, body])),
      picture: (
        <Picture
          legend={{ free: "balance", taken: "paid for", wrong: "never paid for" }}
          rows={accounts.map(({ key, lanes, body }) => ({
            key,
            drawing: <Worth bought={PRICE * lanes.length} balance={Number(body.balance)} />,
          }))}
        />
      ),
    };
  },
};

/** Buying changes the form of an account's worth. If the second bar is longer, money was made up. */
function Worth({ bought, balance }: { bought: number; balance: number }): VNode {
  const paid = FUNDS - balance;
  const part = (fill: string, amount: number): VNode | false =>
    amount > 0 && (
      <span class={fill} style={{ width: percent(amount, Math.max(FUNDS, balance + bought)) }} />
    );
  return (
    <>
      <span class="caption">{whole(FUNDS)} before</span>
      <span class="worth">{part("free", FUNDS)}</span>
      <span class="caption">{whole(balance + bought)} after</span>
      <span class="worth">
        {part("free", balance)}
        {part("taken", paid)}
        {part("wrong", bought - paid)}
      </span>
    </>
  );
}
