import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import type { Browser } from "playwright-core";

/** Starts the browser that `CHROMIUM` names, or else the one on PATH, headless. */
export async function launchBrowser(): Promise<Browser> {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const candidates = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    directories.map((directory) => join(directory, name)),
  );
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!executablePath) throw new Error("Chromium is not on PATH, and CHROMIUM is not set");
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
