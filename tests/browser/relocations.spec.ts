// Reading and editing relocations.

import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { compile, download, expect, open, rowsOf, run, showView, symbolAddress, test } from "./support/page";
import { CLI, ROOT, samplePath } from "./support/paths";

const SAMPLE = samplePath("x86_64");

const rows = (page: Page) => rowsOf(page, "Relocations");
const explanation = (page: Page) => page.getByRole("group", { name: "Selected relocation" });

function countByReadelf(file: string, type: string): number {
  return run("readelf", "-rW", file).split(` ${type}`).length - 1;
}

async function showRelocations(page: Page, file: string): Promise<void> {
  await open(page, file);
  await showView(page, "Relocations");
}

async function selectEntry(page: Page, name: string): Promise<void> {
  await page.getByRole("searchbox").fill(name);
  await expect(rows(page).first()).toContainText(name);
  await rows(page).first().getByRole("gridcell").first().click();
  await expect(explanation(page)).toContainText(name);
}

async function edit(page: Page, operation: string, fields: Record<string, string>): Promise<void> {
  const form = page.locator("form");
  await form.getByLabel("Edit").selectOption(operation);
  for (const [label, value] of Object.entries(fields)) await form.getByLabel(label).fill(value);
  await form.getByRole("button", { name: "Apply" }).click();
  await expect(form.getByRole("button", { name: "Apply" })).toBeEnabled();
}

async function runEdited(page: Page, expression: string): Promise<string> {
  const { path } = await download(page, "Edited file");
  chmodSync(path, 0o755);
  return run(path, expression);
}

test("the table filters and sorts, also from the pictures", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  const all = countByReadelf(SAMPLE, "R_X86_64_");
  await expect(page.getByRole("heading", { name: `${all} in all` })).toBeVisible();

  await page.getByRole("combobox", { name: "Type" }).first().selectOption("R_X86_64_JUMP_SLOT");
  await expect(rows(page)).toHaveCount(countByReadelf(SAMPLE, "R_X86_64_JUMP_SLOT"));
  await page.getByRole("columnheader").getByRole("button", { name: "Symbol" }).click();
  await page.getByRole("columnheader").getByRole("button", { name: "Symbol" }).click();
  await expect(rows(page).first()).toContainText("strtol");

  await page.getByRole("button", { name: "Clear the filters" }).click();
  await page.locator(".flows text").getByText(".fini_array").click();
  await expect(rows(page)).toContainText(["__do_global_dtors_aux", "say_goodbye"]);
  await expect(rows(page)).toHaveCount(2);

  await page.goBack();
  const strip = page.getByRole("img", { name: /^Density/ });
  await strip.dragTo(strip, { sourcePosition: { x: 20, y: 30 }, targetPosition: { x: 150, y: 30 } });
  await expect(page.getByRole("heading", { name: "0 matching" })).toBeVisible();
});

test("an entry shows its bytes, its formula and a link to its target", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  await selectEntry(page, "fibonacci");
  const address = symbolAddress(SAMPLE, "fibonacci");
  await expect(explanation(page)).toContainText(`B + A = 0x0 + ${address} = ${address}`);
  await expect(page.locator(".hex-bytes .marked")).toHaveCount(8);
  await explanation(page).getByRole("link", { name: "fibonacci" }).click();
  await expect(page.getByRole("link", { name: "Functions" })).toHaveAttribute("aria-current", "page");
  await expect(page.getByRole("region", { name: "Selection" })).toContainText(address);
});

test("an entry in an object file shows its instruction", async ({ page }) => {
  await showRelocations(page, compile("calculator.o", "gcc", "-O1", "-c", `${ROOT}/web/samples/calculator.c`));
  await selectEntry(page, "calloc");
  await expect(explanation(page).locator(".mnemonic")).toContainText("call");
});

test("a retargeted pointer changes what the download does, and the CLI replays the list", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  await selectEntry(page, "fibonacci");
  await edit(page, "Point at", { Symbol: "factorial" });
  await expect(explanation(page)).toContainText(symbolAddress(SAMPLE, "factorial"));
  expect(await runEdited(page, "fibonacci(5)")).toContain("fibonacci(5) = 120");

  const [edited, list] = [await download(page, "Edited file"), await download(page, "Edit list")];
  const replayed = test.info().outputPath("replayed");
  run(CLI, "patch", SAMPLE, list.path, "-o", replayed);
  expect(edited.bytes.equals(readFileSync(replayed))).toBe(true);

  await page.keyboard.press("Control+z");
  await expect(explanation(page)).toContainText(symbolAddress(SAMPLE, "fibonacci"));
  await expect(page.getByRole("button", { name: "Edited file" })).toHaveCount(0);
  await page.getByRole("button", { name: "Redo" }).click();
  await expect(page.getByRole("list", { name: "Changes" })).toContainText("point at factorial");
});

test("an import is redirected to one that the file did not have", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  await selectEntry(page, "labs");
  await edit(page, "Redirect import", { Symbol: "ffsl" });
  await expect(page.getByRole("list", { name: "Changes" })).toContainText("redirect labs to ffsl");
  expect(await runEdited(page, "abs(64)")).toContain("abs(64) = 7");

  // It is one step to undo, from any view that shows the edits.
  await showView(page, "Start-up");
  await page.keyboard.press("Control+z");
  await showView(page, "Relocations");
  await expect(page.getByRole("button", { name: "Redo" })).toBeEnabled();
  await expect(page.getByRole("list", { name: "Changes" })).toHaveCount(0);
});

test("an address may be typed as any tool prints it, and a removal is no error", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  const slot = /^(\w+) .*JUMP_SLOT.* strtol/m.exec(run("readelf", "-rW", SAMPLE))?.[1] ?? "";
  const digits = slot.replace(/^0+/, "");
  for (const Offset of [slot, digits, `0x${digits}`]) await edit(page, "Point a slot at", { Offset, Symbol: "free" });
  await expect(page.getByRole("listitem").filter({ hasText: `0x${digits}: point at free` })).toHaveCount(3);
  await edit(page, "Point a slot at", { Offset: "slot", Symbol: "free" });
  await expect(page.getByRole("alert")).toContainText("must be a 64-bit hex number");

  await selectEntry(page, digits);
  await edit(page, "Remove", {});
  await expect(page.getByText("That entry is removed.")).toBeVisible();
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("edits stay while another file is shown, and removing their file asks first", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  await selectEntry(page, "fibonacci");
  await edit(page, "Remove", {});
  await expect(page.getByRole("list", { name: "Changes" })).toContainText("remove");
  await open(page, samplePath("aarch64"));
  await showView(page, "Files");
  const question = page.waitForEvent("dialog").then((dialog) => dialog.dismiss());
  await Promise.all([question, page.getByRole("button", { name: "Remove calculator-x86_64" }).click()]);
  await page.getByLabel("Chosen file").selectOption("calculator-x86_64");
  await expect(page).toHaveTitle(/x86_64/);
  await showView(page, "Relocations");
  expect((await download(page, "Edit list")).bytes.toString()).toContain('"remove"');
});

test("a bad edit is explained and changes nothing, typed or imported", async ({ page }) => {
  await showRelocations(page, SAMPLE);
  await selectEntry(page, "fibonacci");
  await edit(page, "Point at", { Symbol: "nowhere" });
  await expect(page.getByRole("alert")).toContainText("nowhere");

  const list = test.info().outputPath("edits.json");
  writeFileSync(list, JSON.stringify([{ op: "remove", offset: "0x1" }]));
  await page.locator(".changes input[type=file]").setInputFiles(list);
  await expect(page.locator(".changes").getByRole("alert")).toContainText("edit 1");
  await expect(page.getByRole("button", { name: "Undo" })).toBeDisabled();
});

test("the last of a million entries is reached, though no element can be that tall", async ({ page }) => {
  const source = test.info().outputPath("many.s");
  writeFileSync(source, ".data\n.rept 999999\n.quad early\n.endr\n.quad last\n");
  await showRelocations(page, compile("many.o", "as", source));
  const table = page.getByRole("grid", { name: "Relocations" });
  await expect(table).toHaveAttribute("aria-rowcount", "1000001", { timeout: 90_000 });

  await table.evaluate((element) => element.scrollTo(0, element.scrollHeight));
  await expect(rows(page).filter({ hasText: "last" })).toBeInViewport({ ratio: 0.9 });
  await table.press("Home");
  await expect(rows(page).first()).toHaveAttribute("aria-rowindex", "2");
  await table.press("End");
  await expect(explanation(page)).toContainText("last");
  await expect(rows(page).filter({ hasText: "last" })).toBeInViewport({ ratio: 0.9 });
});
