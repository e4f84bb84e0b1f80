import type { VNode } from "preact";

import type { Account } from "../api/types.ts";
import { count, percent, whole } from "../format.ts";
import { atMost, COUNTER, effect, type Scenario, within } from "./scenario.ts";

const FUNDS = 5000;
const PRICE = 100;
const AFFORDABLE = FUNDS / PRICE;
const SYMBOL = "ACME";

export const orders: Scenario<Account> = {
  label: "Orders",
  noun: "account",
  plural: "accounts",
  defaultName: "savings",
  damage: "so two orders were accepted, and the account shows only one",
  legend: { free: "balance", taken: "shares held", wrong: "shares promised, and lost" },
  ...COUNTER,
  reading: (lane) => `a balance of ${whole(Number(lane.read))}`,
  writing: (lane) => whole(Number(lane.written)),

  story: ({ clients }) =>
    `${clients} orders each buy a share for ${PRICE}, at the same moment, from a balance of ${whole(FUNDS)}.`,

  prepare: (id) => [
    { method: "PUT", path: `/v1/prices/${SYMBOL}`, body: { price: String(PRICE) } },
    { method: "POST", path: "/v1/accounts", body: { id, balance: String(FUNDS) } },
  ],

  request: (account) => ({
    method: "POST",
    path: "/v1/orders",
    body: { account, symbol: SYMBOL, side: "buy", quantity: "1" },
  }),

  statePath: (key) => `/v1/accounts/${key}`,

  audit(account, lanes) {
    const balance = Number(account.balance);
    const shares = Number(account.holdings.find(({ symbol }) => symbol === SYMBOL)?.quantity ?? 0);
    const [accepted, perhaps] = effect(lanes);
    const due = (orders: number): number => Math.max(0, FUNDS - PRICE * orders);
    const checks = [
      atMost("Orders accepted", AFFORDABLE, accepted),
      within("Shares held", [accepted, perhaps], shares),
      within("Balance", [due(perhaps), due(accepted)], balance),
    ];
    const link = checks.every(({ holds }) => holds) ? "and" : "but";
    return {
      headline: `Accepted ${count(accepted, "order")}, ${link} the account paid ${whole(FUNDS - balance)} for ${count(shares, "share")}`,
      checks,
      drawing: <Worth balance={balance} shares={shares} accepted={accepted} />,
    };
  },
};

/** What the account is worth, as the API has it, and what its orders were told that they bought. */
function Worth(props: { balance: number; shares: number; accepted: number }): VNode {
  const { balance, shares, accepted } = props;
  const [held, promised] = [PRICE * shares, PRICE * accepted];
  const longest = Math.max(FUNDS, balance + held, promised);
  const bar = (caption: string, parts: Record<string, number>): VNode => (
    <>
      <span class="caption">{caption}</span>
      <span class="worth">
        {Object.entries(parts).map(
          ([fill, amount]) =>
            amount > 0 && <span class={fill} style={{ width: percent(amount, longest) }} />,
        )}
      </span>
    </>
  );
  return (
    <>
      {bar(`${whole(FUNDS)} before`, { free: FUNDS })}
      {bar(`${whole(balance + held)} after`, { taken: held, free: balance })}
      {bar(`${whole(promised)} ordered`, {
        taken: Math.min(held, promised),
        wrong: promised - held,
      })}
    </>
  );
}
