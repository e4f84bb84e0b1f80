import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PAGES = ["README.md", "docs/*.md", "{core,js,examples}/README.md"];
const FENCED = /^ *```(rust|ts|typescript|js|javascript)\b.*\n([^]*?)^ *```/gm;

export interface Snippet {
  /** The page, and the line of the opening fence. */
  place: string;
  isRust: boolean;
  code: string;
}

/** The Rust and TypeScript in the manual of the checkout at `root`. */
export function readSnippets(root: string): Snippet[] {
  return globSync(PAGES, { cwd: root })
    .sort()
    .flatMap((page) => {
      const text = readFileSync(join(root, page), "utf8");
      return [...text.matchAll(FENCED)].map(({ index, 1: language, 2: code = "" }) => ({
        place: `${page}:${text.slice(0, index).split("\n").length}`,
        isRust: language === "rust",
        code,
      }));
    });
}
