// The main job in Firefox. Playwright drives only its own build of it, so Puppeteer drives the installed one.

import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { launch, type Page } from "puppeteer-core";
import { compile, run } from "./support/page";
import { CLI, findProgram, PAGE_URL } from "./support/paths";

async function pick(page: Page, path: string): Promise<void> {
  const input = await page.waitForSelector("input[type=file]");
  await input?.uploadFile(path);
}

test("a stock program goes from the file dialog to its hottest functions in Firefox", async () => {
  const folder = test.info().outputPath("downloads");
  mkdirSync(folder);
  const browser = await launch({
    browser: "firefox",
    executablePath: findProgram("firefox-esr"),
    timeout: 120_000,
    extraPrefsFirefox: { "browser.download.folderList": 2, "browser.download.dir": folder },
  });
  try {
    const page = await browser.newPage();
    await page.setViewport({ width: 1024, height: 768 });
    await page.goto(PAGE_URL);
    await pick(page, "/usr/bin/ls");
    await page.locator("nav ::-p-text(Instrument)").click();
    await page.locator("form button.primary").click();
    await page.locator(".steps button.primary").click();

    const downloaded = join(folder, "ls.instrumented");
    const expected = readFileSync(compile("by-cli", CLI, "instrument", "/usr/bin/ls"));
    await expect.poll(() => existsSync(downloaded) && readFileSync(downloaded).equals(expected)).toBe(true);

    chmodSync(downloaded, 0o755);
    const listing = () => execFileSync(downloaded, ["-l", "/usr/include"], { cwd: folder, encoding: "utf8" });
    // The file is busy until Firefox has closed it.
    await expect(() => expect(listing()).toBe(run("/usr/bin/ls", "-l", "/usr/include"))).toPass({ timeout: 10_000 });

    const profile = join(folder, readdirSync(folder).find((name) => name.endsWith(".bwprof")) ?? "");
    await pick(page, profile);
    const report = JSON.parse(run(CLI, "report", "/usr/bin/ls", profile, "--format", "json")) as {
      functions: { name: string }[];
    };
    const hottest = () =>
      page.evaluate(() => document.querySelector("[aria-label='Hottest functions'] [aria-rowindex='2']")?.textContent);
    await expect.poll(hottest).toContain(report.functions[0]?.name);
  } finally {
    await browser.close();
  }
});
