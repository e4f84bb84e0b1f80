import { hold } from "../../hold.js";

export const runtime = "edge";

export default function Page({ searchParams }) {
  return hold(searchParams.name);
}
