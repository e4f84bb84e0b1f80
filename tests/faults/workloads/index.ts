import { account } from "./account.ts";
import { seats } from "./seats.ts";
import { stock } from "./stock.ts";

export const WORKLOADS = [stock, seats, account];
