import { sentence } from "../format.ts";
import type { Problem } from "./types.ts";

/** The API's details of these speak to a program that will retry, or quote a database. */
const MEANINGS: Record<string, string> = {
  deadlock: "The database ended a deadlock by rolling the write back.",
  outcome_unknown: "No answer came in time, so the write may or may not have taken effect.",
};

/** What went wrong, for a visitor. */
export function explain({ code = "", detail = "no cause was given" }: Problem): string {
  // A Redis that is down is quoted with its reply, which is JSON.
  return MEANINGS[code] ?? sentence(detail.replace(/\{\s*"error"\s*:\s*"(.*?)"\s*\}/s, "$1"));
}
