#!/usr/bin/env node
// Remakes docs/screenshot.png from the committed page: the x86-64 sample, with one relocation edited.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, expect } from "@playwright/test";

const ROOT = resolve(import.meta.dirname, "..");

const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"]).toString().trim() });
const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, colorScheme: "light" });
await page.goto(pathToFileURL(resolve(ROOT, "www-dist/index.html")).href);
await page.locator("main input[type=file]").first().setInputFiles(resolve(ROOT, "web/samples/calculator-x86_64"));
await page.getByRole("navigation").getByRole("link", { name: "Relocations" }).click();

const table = page.getByRole("grid", { name: "Relocations", exact: true });
await table.getByRole("row").filter({ hasText: "fibonacci" }).first().getByRole("gridcell").first().click();
const form = page.locator("form");
await form.getByLabel("Edit").selectOption("Point at");
await form.getByLabel("Symbol").fill("factorial");
await form.getByRole("button", { name: "Apply" }).click();

await page.getByRole("group", { name: "Selected relocation" }).getByRole("link", { name: "factorial" }).waitFor();
await expect(page.locator("[aria-busy=true], [role=progressbar]")).toHaveCount(0);
await page.mouse.move(0, 0);
await page.screenshot({ path: resolve(ROOT, "docs/screenshot.png"), animations: "disabled" });
await browser.close();
