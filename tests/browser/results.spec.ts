// A result says what made it, and never passes for current when it is not.

import { writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { download, drop, expect, instrument, open, optimize, rowsOf, showView, test } from "./support/page";
import { samplePath } from "./support/paths";
import { cells, choose, figure, FUNCTIONS, path, profile, runCommands, shell } from "./support/profiles";

const SAMPLE = samplePath("x86_64");

function madeWith(page: Page) {
  return page.getByRole("region", { name: "Made with" });
}

/** Makes the sample's `abs` find the first set bit, by an edit list that is dropped and applied. */
async function redirectAbs(page: Page): Promise<void> {
  const edits = [
    { op: "add-import", symbol: "ffsl" },
    { op: "redirect-import", from: "labs", to: "ffsl" },
  ];
  writeFileSync(path("edits.json"), JSON.stringify(edits));
  await drop(page, path("edits.json"));
  await page.getByRole("button", { name: "Apply", exact: true }).last().click();
  await expect(page.getByRole("list", { name: "Changes" })).toContainText("redirect labs to ffsl");
}

test("a result names its options and profiles, and is out of date while they differ", async ({ page }) => {
  shell('gcc -O1 "$ORCHARD" -o prog');
  await open(page, path("prog"));
  await instrument(page);
  await expect(madeWith(page)).toContainText("edges mode");
  await choose(page, "Calls");
  await expect(page.getByText("Out of date: the options have changed")).toBeVisible();
  await expect(page.getByRole("button", { name: "Download" })).toHaveText("Download the old result");
  await expect(madeWith(page)).toContainText("edges mode");
  await showView(page, "Functions");
  await choose(page, "Rewritten");
  await expect(page.getByRole("banner")).toContainText("Out of date");
  await choose(page, "Original");
  await showView(page, "Instrument");
  await choose(page, "Edges");
  await expect(page.getByText("Out of date")).toHaveCount(0);

  profile("first");
  await drop(page, path("first"));
  await expect(figure(page, "Runs")).toHaveText("1");
  await optimize(page);
  await expect(madeWith(page)).toContainText("first/prog");
  await drop(page, profile("second"));
  await expect(page.getByText("Out of date: the profiles have changed")).toBeVisible();
});

test("before and after shows the output of the view that it is in", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await instrument(page);
  await optimize(page);
  for (const [view, kind] of Object.entries({ Instrument: "Instrumented", Optimize: "Optimized" })) {
    await showView(page, view);
    await page.getByRole("link", { name: "start-up", exact: true }).click();
    await expect(
      page
        .getByRole("main")
        .getByText(/bolt_web/)
        .first(),
    ).toBeVisible({ visible: view === "Instrument" });
    await choose(page, kind);
    await expect(page).toHaveTitle(`calculator-x86_64.${kind.toLowerCase()} · bolt-web`);
  }
});

test("times stand beside the calls of the trace alone", async ({ page }) => {
  shell('gcc -O1 "$ORCHARD" -o prog');
  await drop(page, path("prog"), profile("counts"), profile("trace", "--mode trace"));
  await choose(page, "Times");
  await expect(cells(page, "Times of functions", "pick").nth(4)).toHaveText("90");
  await choose(page, "Functions");
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("180");
});

test("edits are part of what is instrumented and optimised", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await instrument(page);
  await redirectAbs(page);
  shell(`mkdir cli; "$CLI" patch "${SAMPLE}" edits.json -o cli/calculator-x86_64`);
  await optimize(page);
  await download(page, "Download");
  expect(await runCommands(page, "'abs(64)'")).toContain("abs(64) = 7");

  await showView(page, "Instrument");
  await expect(page.getByText("Out of date: the edits have changed")).toBeVisible();
  await instrument(page);
  await expect(madeWith(page)).toContainText("2 edits");
  const { bytes } = await download(page, "Download");
  expect(bytes.equals(shell('"$CLI" instrument cli/calculator-x86_64 -o by-cli >&2; cat by-cli'))).toBe(true);
  expect(await runCommands(page, "'abs(64)'; mkdir profiles; mv *.bwprof profiles")).toContain("abs(64) = 7");
  await drop(page, path("profiles"));
  await expect(figure(page, "Runs")).toHaveText("1");
  await expect(page.getByLabel("Chosen file").locator(":checked")).toHaveText("edited/calculator-x86_64");
});

test("a rewritten file has a selection of its own, and its edits are not discarded unasked", async ({ page }) => {
  await open(page, SAMPLE);
  await instrument(page);
  await showView(page, "Relocations");
  const entry = rowsOf(page, "Relocations").filter({ hasText: "labs" });
  await page.getByRole("searchbox").fill("labs");
  await entry.getByRole("gridcell").nth(1).click();
  await expect(entry).toHaveAttribute("aria-selected", "true");
  await choose(page, "Rewritten");
  await expect(page).toHaveTitle(/instrumented/);
  await expect(page).not.toHaveURL(/entry=/);

  writeFileSync(path("edits.json"), '[{"op": "add-import", "symbol": "ffsl"}]');
  await page.locator(".changes input[type=file]").setInputFiles(path("edits.json"));
  await expect(page.getByRole("list", { name: "Changes" })).toContainText("import ffsl");
  const question = page.waitForEvent("dialog").then((dialog) => dialog.dismiss());
  await Promise.all([question, instrument(page)]);
  await expect(page.getByText("with your 1 edit of the output")).toBeVisible();
  expect(shell(`nm -D "${(await download(page, "Download")).path}"`).toString()).toContain("ffsl");
});

test("the commands for a download keep its name, which busybox goes by", async ({ page }) => {
  shell(`echo 'int puts(const char *); int main(int count, char **words) { puts(*words); }' | gcc -xc - -o busybox`);
  await open(page, path("busybox"));
  await instrument(page);
  await download(page, "Download");
  expect(await runCommands(page)).toMatch(/\/busybox\n$/);
});

test("Instrument and Profile count the same functions, with .cold parts apart", async ({ page }) => {
  await open(page, "/usr/bin/ls");
  await instrument(page);
  await expect(figure(page, "Their .cold parts")).toHaveText(/^\d+ of \d+$/);
  const all = /of [\d,]+$/.exec(await figure(page, "Functions").innerText())?.[0] ?? "no total";
  shell("cp /usr/bin/ls prog");
  await drop(page, profile());
  await expect(figure(page, "Functions run")).toHaveText(new RegExp(`${all}(, |$)`));
});
