import { defineConfig } from "@playwright/test";
import { findProgram } from "./support/paths";

export default defineConfig({
  outputDir: "../../target/playwright",
  reporter: "list",
  workers: 2,
  timeout: 120_000,
  expect: { timeout: 20_000 },
  forbidOnly: Boolean(process.env.CI),
  use: {
    viewport: { width: 1024, height: 768 },
    actionTimeout: 20_000,
    launchOptions: { executablePath: findProgram("chromium") },
  },
});
