import { defineConfig } from "@playwright/test";
import { COMMON } from "../playwright.config";

export default defineConfig({
  ...COMMON,
  outputDir: "../../../target/playwright",
  testMatch: "*.bench.ts",
  workers: 1,
  timeout: 900_000,
  expect: { timeout: 300_000 },
});
