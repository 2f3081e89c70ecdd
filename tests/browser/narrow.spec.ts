// A window as narrow as a phone's.

import type { Page } from "@playwright/test";
import { expect, instrument, settled, showView, test } from "./support/page";
import { samplePath } from "./support/paths";

test.use({ viewport: { width: 390, height: 800 } });

/** The controls and panels that stick out sideways, other than from a part that scrolls that way. */
function stickingOut(page: Page): Promise<string[]> {
  return page.locator("button, input, select, h2, .panel, .dialog, .notice").evaluateAll((all) =>
    all
      .filter((element) => !element.closest(".table, .flow-scroller"))
      .filter((element) => element.getBoundingClientRect().left < 0 || element.getBoundingClientRect().right > 390)
      .map((element) => element.outerHTML.slice(0, 120)),
  );
}

test("every view and dialog fits 390 pixels", async ({ page }) => {
  expect(await stickingOut(page)).toEqual([]);
  await page.getByRole("button", { name: "x86-64" }).click();
  await instrument(page);
  for (const view of await page.getByRole("navigation").getByRole("link").allInnerTexts()) {
    await showView(page, view);
    await settled(page);
    expect(await stickingOut(page), view).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), view).toBe(390);
  }
  for (const name of ["Go to symbol or address", "Keyboard shortcuts"]) {
    await page.getByRole("button", { name }).click();
    await expect(page.getByRole("dialog")).toBeInViewport({ ratio: 1 });
    await page.keyboard.press("Escape");
  }
  await page
    .locator("header input[type=file]")
    .first()
    .setInputFiles({ name: "junk", mimeType: "", buffer: Buffer.from([0, 1]) });
  await expect(page.locator(".notice").first()).toBeInViewport({ ratio: 1 });
});

test("the file menu keeps room for a name beside the choice of output", async ({ page }) => {
  await page
    .locator("header input[type=file]")
    .first()
    .setInputFiles([samplePath("x86_64"), samplePath("aarch64")]);
  await instrument(page);
  await showView(page, "Overview");
  await expect(page.getByRole("radiogroup", { name: "File to show" })).toBeVisible();
  expect((await page.getByLabel("Chosen file").boundingBox())?.width).toBeGreaterThan(140);
  expect(await stickingOut(page)).toEqual([]);
});
