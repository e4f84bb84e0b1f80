// Does what a page tells its reader to do.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";

import { fromRoot } from "../../scripts/lib/root.ts";

/** Where the manual's server listens. */
const MANUAL_URL = "http://127.0.0.1:8787";
const END_OF_BLOCK = "END-OF-BLOCK";

export interface Block {
  language: string;
  code: string;
  /** The file that the sentence before it says to save it as. */
  file: string | undefined;
}

export function readBlocks(page: string): Block[] {
  const blocks = readFileSync(fromRoot(page), "utf8").matchAll(
    /(?:Save\s+this\s+as\s+`(\S+)`:\s+)?^```(\w*)\n([^]*?)^```/gm,
  );
  return [...blocks].map(([, file, language = "", code = ""]) => ({ language, code, file }));
}

/**
 * Saves the files, and types the commands into one shell, against the host at `url`. A `text` block
 * is what the block before it prints, where `...` stands for anything. It gives all that was printed.
 */
export async function follow(blocks: Block[], url: string): Promise<string> {
  const cwd = mkdtempSync(join(tmpdir(), "fencepost-reader."));
  try {
    const script = blocks.map(({ language, code, file }) => {
      const local = code.replaceAll(MANUAL_URL, url);
      if (file) writeFileSync(join(cwd, file), local);
      else assert.match(language, /^(sh|text)$/, `nothing runs this block:\n${code}`);
      return `${language === "sh" ? local : ""}echo ${END_OF_BLOCK}\n`;
    });
    const { stdout } = await promisify(execFile)("bash", ["-ec", script.join("")], { cwd });
    const outputs = stdout.split(`${END_OF_BLOCK}\n`);
    blocks.forEach(({ language, code }, index) => {
      if (language === "text") assert.match(outputs[index - 1] ?? "", patternOf(code));
    });
    return outputs.join("");
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

function patternOf(output: string): RegExp {
  const parts = output.split("...").map((part) => part.replace(/[^\w\s]/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`);
}
