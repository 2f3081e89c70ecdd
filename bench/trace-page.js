#!/usr/bin/env node
// Opens a trace in the page, zooms the timeline in and out by one step a frame, and times the frames beside idle ones.
// usage: bench/trace-page.js PROGRAM PROFILE [SITE]

import { execFileSync } from "node:child_process";
import console from "node:console";
import { resolve } from "node:path";
import { performance } from "node:perf_hooks";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { chromium } from "@playwright/test";

const FRAMES = 240;
const [program, profile, site = resolve(import.meta.dirname, "../www-dist")] = process.argv.slice(2);

const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
await page.goto(pathToFileURL(resolve(site, "index.html")).href);
const start = performance.now();
await page.locator("input[type=file]").first().setInputFiles([program, profile]);
await page.locator(".chart[aria-busy=false]").waitFor({ timeout: 120_000 });
console.log(`opening  ${((performance.now() - start) / 1000).toFixed(2)} s`);

for (const [name, step] of Object.entries({ idle: 0, zooming: 10 })) {
  const frames = await page.locator("canvas").evaluate(
    async (canvas, { step, count }) => {
      const window = canvas.ownerDocument.defaultView;
      const times = [];
      for (let frame = 0; frame <= count; frame++) {
        const wheel = { ctrlKey: true, clientX: 300, deltaY: frame < count / 2 ? -step : step };
        if (step) canvas.dispatchEvent(new window.WheelEvent("wheel", wheel));
        times.push(await new Promise(window.requestAnimationFrame));
      }
      return times.slice(1).map((time, index) => time - times[index]);
    },
    { step, count: FRAMES },
  );
  frames.sort((one, other) => one - other);
  const [median, p95] = [0.5, 0.95].map((share) => frames[Math.floor(share * FRAMES)].toFixed(1));
  console.log(`${name.padEnd(9)}${median} ms a frame, 95% within ${p95} ms`);
}
await browser.close();
