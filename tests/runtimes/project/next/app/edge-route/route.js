import { hold } from "../../hold.js";

export const runtime = "edge";

export async function GET(request) {
  return new Response(await hold(new URL(request.url).searchParams.get("name")));
}
