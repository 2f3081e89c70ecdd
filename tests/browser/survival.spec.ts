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
    tarball: [Buffer.concat([Buffer.alloc(257), Buffer.from("ustar")]), /archive/],
    nothing: ["", /empty/],
  } as const;
  for (const [name, [contents, kind]] of Object.entries(foreign)) {
    await drop(page, made(name, contents));
    await expect(page.getByRole("alert")).toContainText(new RegExp(`^${name}: .*(${kind.source})`));
  }
  await expectStillWorks(page);
});

test("a packed program is shown as such, and is not rewritten", async ({ page }) => {
  await open(page, made("packed", Buffer.concat([readFileSync(SAMPLE), Buffer.from("UPX!"), Buffer.alloc(32)])));
  await expect(page.getByText("packed by UPX").first()).toBeVisible();
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText("upx -d");
  await expectStillWorks(page);
});

test("a file past a limit is refused, naming the limit", async ({ page }) => {
  const sample = readFileSync(SAMPLE);
  const wholeFile = Buffer.alloc(64);
  wholeFile.writeUInt32LE(1, 4);
  wholeFile.writeBigUInt64LE(BigInt(sample.length), 32);
  // The section headers end the file, so more can follow.
  sample.writeUInt16LE(sample.readUInt16LE(60) + 1000, 60);
  await drop(page, made("overlapping", Buffer.concat([sample, ...Array<Buffer>(1000).fill(wholeFile)])));
  await expect(page.getByRole("alert")).toContainText(/^overlapping: .*past a limit: its sections/);
  await expectStillWorks(page);
});

test("a bad profile, .fdata file or edit list is refused by name, and the program stays open", async ({ page }) => {
  await open(page, SAMPLE);
  const profile = readFileSync(`${SAMPLE}.bwprof`);
  await drop(page, made("huge.bwprof", profile.fill(0xff, 40, 56)));
  await expect(page.getByText(/huge.bwprof: this profile is truncated/).first()).toBeVisible();

  await drop(page, made("zipped.fdata", gzipSync("1 main 0 1 main 4 0 1\n")));
  await expect(page.getByText(/zipped.fdata: this is a gzip file/).first()).toBeVisible();

  await showView(page, "Relocations");
  const choosing = page.waitForEvent("filechooser");
  await page.getByText("Import", { exact: true }).click();
  await (await choosing).setFiles(made("edits.json", Buffer.from("\ufeff[]", "utf16le")));
  await expect(page.getByRole("alert")).toContainText("UTF-16 text, not an edit list");
  await instrument(page);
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
  await expect(page.getByRole("gridcell", { name: /^printf@/ })).toBeVisible();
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

/** Bodies of wasm functions, each with what the browser says of it. */
const TRAPS = { "divide by zero": [0x41, 0, 0x41, 0, 0x6d, 0x1a], "call stack": [0x10, 0] };

for (const [message, body] of Object.entries(TRAPS)) {
  test(`a trap in the worker is told from a lack of memory: ${message}`, async ({ page }) => {
    await open(page, SAMPLE);
    await settled(page);
    // The core decodes each string of a reply, so the trap unwinds through its frames.
    await page
      .workers()
      .at(-1)
      ?.evaluate((body) => {
        const head = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0, 1, 4, 1, 0x60, 0, 0, 3, 2, 1, 0, 7, 5, 1, 1, 0x66, 0, 0];
        const bytes = new Uint8Array([...head, 10, body.length + 4, 1, body.length + 2, 0, ...body, 0x0b]);
        TextDecoder.prototype.decode = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports
          .f as () => string;
      }, body);
    await showView(page, "Symbols");
    await expect(page.getByRole("alert")).toContainText(new RegExp(`fault in bolt-web.*${message}`));

    await showView(page, "Start-up");
    await expect(page.getByRole("row").filter({ hasText: "DT_INIT_ARRAY[0]" })).toBeVisible();
    await open(page, samplePath("aarch64"));
  });
}

test("a bad value in the address bar is explained without the bindings' jargon", async ({ page }) => {
  await open(page, SAMPLE);
  for (const [link, value] of Object.entries({
    "relocations?sort=colour": "colour",
    "relocations?from=zz&to=1": "zz",
  })) {
    await page.evaluate((link) => (location.hash = `#/${link}`), link);
    await expect(page.getByRole("alert").first()).toContainText(value);
    await expect(page.getByRole("main")).not.toContainText("JsValue");
  }
});
