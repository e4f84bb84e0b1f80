import { hold } from "../../hold.js";

export default function Page({ searchParams }) {
  return hold(searchParams.name);
}
