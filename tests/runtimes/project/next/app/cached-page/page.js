import { hold } from "../../hold.js";

// This overrules `no-store`.
export const fetchCache = "force-cache";

export default function Page({ searchParams }) {
  return hold(searchParams.name);
}
