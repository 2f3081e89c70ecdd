import { defineConfig } from "@playwright/test";
import { findProgram } from "./support/paths";

const SCREEN = { viewport: { width: 1024, height: 768 }, actionTimeout: 30_000 };

export const COMMON = {
  reporter: "list" as const,
  use: { ...SCREEN, launchOptions: { executablePath: findProgram("chromium") } },
};

export default defineConfig({
  ...COMMON,
  outputDir: "../../target/playwright",
  workers: 2,
  timeout: 180_000,
  expect: { timeout: 30_000 },
  forbidOnly: Boolean(process.env.CI),
  projects: [
    { name: "chromium" },
    {
      name: "firefox",
      grep: /@main/,
      // This channel drives an unmodified Firefox, over WebDriver BiDi.
      use: {
        browserName: "firefox",
        channel: "moz-firefox",
        launchOptions: { executablePath: findProgram("firefox-esr") },
      },
    },
  ],
});
