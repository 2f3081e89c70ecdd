// The ways from a thing to what uses it, and to its relocations.

import type { Page } from "@playwright/test";
import { expect, open, rowsOf, run, showView, test } from "./support/page";
import { samplePath } from "./support/paths";

const SAMPLE = samplePath("x86_64");
const users = (page: Page) => rowsOf(page, "References");
const dock = (page: Page) => page.getByRole("region", { name: "Selection" });

function addressesByObjdump(target: string): string[] {
  const lines = run("objdump", "-d", "-j", ".text", SAMPLE).matchAll(new RegExp(`^ +(\\w+):.*<${target}>$`, "gm"));
  return [...lines].map(([, digits = ""]) => `0x${digits}`);
}

test("an import, its slot, a variable and a string each lead to the code that uses them", async ({ page }) => {
  const expectUsers = (target: string) =>
    expect(users(page).locator(":scope > :first-child")).toHaveText(addressesByObjdump(target));
  await open(page, SAMPLE);
  await showView(page, "Symbols");
  await page.getByRole("searchbox").fill("printf@GLIBC_2.2.5");
  await rowsOf(page, "Symbols").getByRole("link", { name: "printf@GLIBC_2.2.5", exact: true }).first().click();
  await expectUsers("printf@plt");

  await showView(page, "Relocations");
  await page.getByRole("searchbox").fill("free@GLIBC_2.2.5");
  await expect(rowsOf(page, "Relocations")).toHaveCount(1);
  await rowsOf(page, "Relocations").click();
  await page.getByRole("group", { name: "Selected relocation" }).getByRole("link", { name: "Who uses this?" }).click();
  await expectUsers("free@plt");

  await page.keyboard.press("g");
  await page.getByRole("combobox").fill("evaluated");
  await page.keyboard.press("Enter");
  await expect(dock(page)).toContainText("evaluated");
  await page.keyboard.press("r");
  await expectUsers("evaluated");
  await users(page).first().getByRole("gridcell").first().click();
  await expect(dock(page)).toContainText(addressesByObjdump("evaluated")[0] ?? "none");
  await expectUsers("evaluated");

  await page.getByRole("searchbox").fill("d expressions");
  await users(page).getByRole("link", { name: "say_goodbye" }).click();
  await expect(page.locator(".listing [aria-selected=true]")).toContainText(String.raw`"%d expressions\n"`);
});

test("a section, a table and a byte inside a slot each lead to their relocations", async ({ page }) => {
  const slots = [...run("readelf", "-rW", SAMPLE).matchAll(/^(\w+) .*JUMP_SLOT +\w+ (\w+)/gm)];
  await open(page, SAMPLE);
  async function showRelocationsOf(text: string): Promise<void> {
    await page.getByRole("button", { name: "Go to symbol or address" }).click();
    await page.getByRole("dialog").getByRole("combobox").fill(text);
    await page.keyboard.press("Enter");
    await expect(page.getByRole("heading", { name: "Map" })).toBeVisible();
    await dock(page).getByRole("link", { name: "Its relocations" }).click();
  }
  for (const section of [".got.plt", ".rela.plt"]) {
    await showRelocationsOf(section);
    await expect(page.getByRole("heading", { name: `${slots.length} matching` })).toBeVisible();
  }
  const [, slot = "", name = ""] = slots[1] ?? [];
  await showRelocationsOf((parseInt(slot, 16) + 3).toString(16).padStart(12, "0"));
  await expect(rowsOf(page, "Relocations")).toHaveText([new RegExp(name)]);
});
