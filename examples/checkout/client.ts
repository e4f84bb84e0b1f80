// A typed client. `api.d.ts` is generated from /openapi.json, as ../README.md shows.
import createClient, { type Client } from "openapi-fetch";

import type { components, paths } from "./api.d.ts";

export type Api = Client<paths>;
export type Schemas = components["schemas"];

export function connect(baseUrl: string, token: string): Api {
  return createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
}

/** The body of a success. Any problem is thrown. */
export function must<Body>({ data, error }: { data?: Body; error?: Schemas["Problem"] }): Body {
  if (data === undefined) throw new Error(`${error?.code}: ${error?.detail}`, { cause: error });
  return data;
}
