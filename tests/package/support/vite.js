import { build, createServer, preview } from "vite";

const listening = { host: "127.0.0.1", port: 0 };

function config(project) {
  return { root: project.path("browser"), configFile: false, logLevel: "warn" };
}

/** Serves the project's page as `vite` does, with no settings. */
export async function viteDev(project) {
  return (await createServer({ ...config(project), server: listening })).listen();
}

/** Serves the project's page as `vite build && vite preview` do, with no settings. */
export async function vitePreview(project) {
  await build({ ...config(project), logLevel: "error" });
  return preview({ ...config(project), preview: listening });
}

export async function openPage(browser, server) {
  const page = await browser.newPage();
  await page.goto(server.resolvedUrls.local[0]);
  await page.waitForFunction(() => globalThis.runCase);
  return page;
}
