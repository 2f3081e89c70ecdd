#!/usr/bin/env node
// Times the page from the drop of a program and its profile to each view, beside the command line's text report.
// usage: [ROUNDS=5] bench/open-profile.js CLI PROGRAM PROFILE [SITE]

import { execFileSync } from "node:child_process";
import console from "node:console";
import { resolve } from "node:path";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { chromium } from "@playwright/test";

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const [cli, program, profile, site = resolve(import.meta.dirname, "../www-dist")] = process.argv.slice(2);
const seconds = new Map();

async function time(name, work) {
  const start = performance.now();
  await work();
  seconds.set(name, [...(seconds.get(name) ?? []), (performance.now() - start) / 1000]);
}

for (let round = 0; round < ROUNDS; round++) {
  await time("command line", () => execFileSync(cli, ["report", program, profile, "--top", "30"]));

  // A new browser each time, so that no compiled code is left over.
  const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"]).toString().trim() });
  const page = await browser.newPage();
  await page.goto(pathToFileURL(resolve(site, "index.html")).href);
  const appears = (selector) => page.waitForFunction((css) => globalThis.document.querySelector(css), selector);
  const choose = (name) => page.getByRole("radio", { name, exact: true }).click();
  const picker = page.locator("main input[type=file]");
  await picker.waitFor({ state: "attached" });
  await time("hottest functions", async () => {
    await picker.setInputFiles([program, profile]);
    await appears('[aria-label="Hottest functions"] [role=gridcell] bdi');
  });
  await time("then its graph", async () => {
    await page.locator("[role=gridcell] bdi").first().click();
    await choose("Graph");
    await appears(".flow-block");
  });
  await time("then the treemap", async () => {
    await choose("Treemap");
    await appears(".tile");
  });
  await browser.close();
}

for (const [name, values] of seconds) {
  console.log(`${name.padEnd(20)}${values.sort((left, right) => left - right)[ROUNDS >> 1].toFixed(2)} s`);
}
