// Whatever is dropped, the page says what is wrong and goes on working.

import { copyFileSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import type { Page } from "@playwright/test";
import { drop, expect, instrument, open, settled, showView, test } from "./support/page";
import { findProgram, samplePath } from "./support/paths";

const SAMPLE = samplePath("x86_64");

/** Every worker here has at most 96 MB, so that running out is quick. */
test.use({
  launchOptions: { executablePath: findProgram("chromium"), args: ["--js-flags=--wasm-max-mem-pages=1536"] },
});

function made(name: string, contents: string | Buffer): string {
  const path = test.info().outputPath(name);
  writeFileSync(path, contents);
  return path;
}

/** The sample, followed by a hole. */
function padded(size: number): string {
  const path = test.info().outputPath("padded");
  copyFileSync(SAMPLE, path);
  truncateSync(path, size);
  return path;
}

async function expectStillWorks(page: Page): Promise<void> {
  await open(page, SAMPLE);
  await instrument(page);
}

test("a file of another kind is named for what it is", async ({ page }) => {
  const windows = Buffer.alloc(256);
  windows.write("MZ");
  windows.writeUInt32LE(0x80, 0x3c);
  windows.write("PE\0\0", 0x80);
  const foreign = {
    script: ["#!/bin/sh\necho hello\n", /script/],
    "libc.so": ["/* GNU ld script */\nGROUP ( /lib/libc.so.6 )\n", /linker script/],
    windows: [windows, /Windows|PE/],
    apple: [Buffer.from("cffaedfe07000001030000000200000000000000", "hex"), /Mach-O/],
    compressed: [gzipSync(readFileSync(SAMPLE)), /gzip|compressed/],
    nothing: ["", /empty/],
  } as const;
  for (const [name, [contents, kind]] of Object.entries(foreign)) {
    await drop(page, made(name, contents));
    await expect(page.getByRole("alert")).toContainText(new RegExp(`^${name}: .*(${kind.source})`));
  }
  await expectStillWorks(page);
});

test("a truncated file opens as far as it can, and is not rewritten", async ({ page }) => {
  await open(page, made("truncated", readFileSync(SAMPLE).subarray(0, 6000)));
  await expect(page.locator(".callout.error").first()).toBeVisible();
  for (const view of await page.getByRole("navigation").getByRole("link").allInnerTexts()) {
    await showView(page, view);
    await settled(page);
  }
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText(/truncated|damaged/);
});

test("a file beyond wasm's reach is refused unread, naming the limit and the CLI", async ({ page }) => {
  await drop(page, padded(3_000_000_000));
  await expect(page.getByRole("alert")).toContainText(/3 GB.*up to 2 GB.*bolt-web-cli/);
  expect(page.workers()).toEqual([]);
});

test("running out of memory while opening loses nothing", async ({ page }) => {
  await open(page, SAMPLE);
  await drop(page, padded(200_000_000));
  await expect(page.getByRole("alert")).toContainText(/out of memory.*bolt-web-cli/);
  await instrument(page);
});

test("running out of memory while rewriting loses nothing", async ({ page }) => {
  await open(page, padded(60_000_000));
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText("not enough memory");
  await showView(page, "Symbols");
  await expect(page.getByRole("link", { name: "printf", exact: true })).toBeVisible();
  await expectStillWorks(page);
});

test("a worker that dies is replaced, with its edits", async ({ page }) => {
  await open(page, padded(60_000_000));
  await showView(page, "Relocations");
  await page.getByRole("gridcell", { name: ".init_array" }).first().click();
  await page.getByLabel("Edit", { exact: true }).selectOption("Point at");
  await page.getByRole("combobox", { name: "Symbol" }).fill("factorial");
  await page.getByRole("button", { name: "Apply" }).click();
  await page.getByRole("button", { name: "Edited file" }).click();
  await expect(page.getByRole("alert")).toContainText("out of memory");

  await showView(page, "Start-up");
  await expect(page.getByRole("row").filter({ hasText: "DT_INIT_ARRAY[0]" })).toContainText("factorial");
});
