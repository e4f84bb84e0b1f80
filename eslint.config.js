import { join } from "node:path";

import js from "@eslint/js";
import { defineConfig, includeIgnoreFile } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  includeIgnoreFile(join(import.meta.dirname, ".gitignore")),
  js.configs.recommended,
  // Tests run under Node, and hand functions to a browser.
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [typescript.configs.strict],
    rules: { "@typescript-eslint/explicit-module-boundary-types": "error" },
  },
  {
    // They show that the generated types need no help.
    files: ["examples/{booking,checkout}/*.ts", "tests/client/*.ts"],
    rules: {
      "@typescript-eslint/consistent-type-assertions": ["error", { assertionStyle: "never" }],
    },
  },
);
