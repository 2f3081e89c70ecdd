import { defineConfig } from "@playwright/test";
import { findProgram } from "./support/paths";

export const COMMON = {
  reporter: "list" as const,
  use: {
    viewport: { width: 1024, height: 768 },
    actionTimeout: 30_000,
    launchOptions: { executablePath: findProgram("chromium") },
  },
};

export default defineConfig({
  ...COMMON,
  outputDir: "../../target/playwright",
  workers: 2,
  timeout: 180_000,
  expect: { timeout: 30_000 },
  forbidOnly: Boolean(process.env.CI),
});
