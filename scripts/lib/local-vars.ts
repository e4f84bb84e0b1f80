/** What every local Worker gets, under `scripts/dev` and in the tests. */
export const LOCAL_VARS = { API_TOKEN: "dev", SANDBOXES: "unlimited", LOG_REQUESTS: "false" };
