// The main job: drop a stock program, download it instrumented, run it, and drop its profile back.

import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Page } from "@playwright/test";
import {
  download,
  drop,
  expect,
  expectAccessible,
  instrument,
  open,
  rowsOf,
  run,
  showView,
  test,
} from "./support/page";
import { CLI, samplePath } from "./support/paths";

function instrumentedByCli(program: string, ...options: string[]): Buffer {
  const output = test.info().outputPath("by-cli");
  run(CLI, "instrument", program, "-o", output, ...options);
  return readFileSync(output);
}

/** Runs the commands that the page gives, where the download is, and returns their output and the profile's path. */
async function runShownCommands(page: Page, downloaded: string, finish: (commands: string) => string) {
  const folder = dirname(downloaded);
  const commands = finish(await page.locator(".commands pre").innerText());
  const output = execFileSync("sh", ["-ec", commands], { cwd: folder, encoding: "utf8" });
  const profiles = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) =>
    name.endsWith(".bwprof"),
  );
  expect(profiles).toHaveLength(1);
  return { output, profile: join(folder, profiles[0] ?? "") };
}

test("a stock program goes from the drop to its hottest functions", async ({ page }) => {
  await open(page, "/usr/bin/ls");
  await expect(page.getByRole("heading", { name: "position-independent executable" })).toBeVisible();
  await instrument(page);
  await expect(page.getByText("DT_FINI", { exact: true })).toBeVisible();
  await expectAccessible(page);

  const { path, bytes } = await download(page, "Download");
  expect(bytes.equals(instrumentedByCli("/usr/bin/ls"))).toBe(true);

  const { output, profile } = await runShownCommands(page, path, (commands) => `${commands} -l /usr/include`);
  expect(output).toBe(run("/usr/bin/ls", "-l", "/usr/include"));

  await drop(page, profile);
  const report = JSON.parse(run(CLI, "report", "/usr/bin/ls", profile, "--format", "json")) as {
    functions: { name: string; calls: number }[];
  };
  const hottest = rowsOf(page, "Hottest functions").first();
  await expect(hottest).toContainText(report.functions[0]?.name ?? "no function");
  await expect(hottest).toContainText(report.functions[0]?.calls.toLocaleString("en") ?? "no count");
});

test("coverage mode shows what ran, and no counts", async ({ page }) => {
  await open(page, "/usr/bin/ls");
  await showView(page, "Instrument");
  await page.getByRole("radio", { name: "Coverage" }).click();
  await instrument(page);
  const { path, bytes } = await download(page, "Download");
  expect(bytes.equals(instrumentedByCli("/usr/bin/ls", "--mode", "coverage"))).toBe(true);

  await drop(page, (await runShownCommands(page, path, (commands) => `${commands} /`)).profile);
  const first = rowsOf(page, "Hottest functions").first();
  await expect(first).toContainText("100");
  await first.click();
  await page.getByRole("radio", { name: "Disassembly" }).click();
  await expect(rowsOf(page, "Disassembly with counts").first()).toContainText("ran");
  await expect(page.getByRole("main")).not.toContainText("≥");
});

test("the commands for a library make a program load it", async ({ page }) => {
  await open(page, "/usr/lib/x86_64-linux-gnu/libz.so.1");
  await instrument(page);
  const { path } = await download(page, "Download");
  const { output } = await runShownCommands(page, path, (commands) =>
    commands.replace("YOUR-PROGRAM", "dpkg-deb --version"),
  );
  expect(output).toBe(run("dpkg-deb", "--version"));
});

for (const cpu of ["x86_64", "aarch64", "riscv64"] as const) {
  test(`options give the CLI's bytes on ${cpu}, and skipped functions are listed`, async ({ page }) => {
    await open(page, samplePath(cpu));
    await showView(page, "Instrument");
    await page.getByRole("radio", { name: "Calls" }).click();
    await page.getByLabel("Skip these functions").fill("parse_*\nfibonacci\n");
    await instrument(page);
    for (const name of ["parse_operand", "parse_expression", "fibonacci"]) {
      await expect(rowsOf(page, "Skipped functions").filter({ hasText: name })).toHaveCount(1);
    }
    const { bytes } = await download(page, "Download");
    const options = ["--mode", "calls", "--skip", "parse_*", "--skip", "fibonacci"];
    expect(bytes.equals(instrumentedByCli(samplePath(cpu), ...options))).toBe(true);
  });
}

test("a rewritten file is refused in one sentence, with nothing to download", async ({ page }) => {
  instrumentedByCli(samplePath("x86_64"));
  await open(page, test.info().outputPath("by-cli"));
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText("already");
  await expect(page.getByRole("button", { name: "Download" })).toHaveCount(0);
});

test("long work shows progress, leaves the other views live, and can be cancelled", async ({ page }) => {
  await open(page, "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1");
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("progressbar", { name: /Parsing the file|Finding functions/ })).toBeVisible();

  await showView(page, "Layout");
  await expect(rowsOf(page, "Sections").first()).toContainText(".note");
  await showView(page, "Instrument");
  await page.getByRole("main").getByRole("button", { name: "Cancel" }).click();
  await expect(page.getByRole("button", { name: "Instrument" })).toBeEnabled();
  await expect(page.getByRole("button", { name: "Download" })).toHaveCount(0);
  await expect.poll(() => page.workers().length, "those of the workspace and the file").toBe(2);
});

test("too much code for wasm is refused, naming the limit and the CLI", async ({ page }) => {
  const sample = readFileSync(samplePath("x86_64"));
  const code = Buffer.alloc(64);
  code.writeUInt32LE(1, 4);
  code.writeBigUInt64LE(4n, 8);
  code.writeBigUInt64LE(150_000_000n, 32);
  // The section headers end the file, so one more can follow.
  sample.writeUInt16LE(sample.readUInt16LE(60) + 1, 60);
  const path = test.info().outputPath("huge");
  writeFileSync(path, Buffer.concat([sample, code]));
  truncateSync(path, 150_000_000);
  await open(page, path);
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText(/151 MB of code.*150 MB.*bolt-web-cli/);
});
