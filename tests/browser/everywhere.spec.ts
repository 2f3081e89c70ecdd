// What must hold in every view, whichever views there are.

import type { Page } from "@playwright/test";
import { compile, expect, expectAccessible, instrument, open, run, settled, showView, test } from "./support/page";
import { ROOT } from "./support/paths";

async function inEveryView(page: Page, check: (view: string) => Promise<void>): Promise<void> {
  await settled(page);
  const views = await page.getByRole("navigation").getByRole("link").allInnerTexts();
  expect(views.length).toBeGreaterThan(5);
  for (const view of views) {
    await test.step(view, async () => {
      await showView(page, view);
      await settled(page);
      await check(view);
    });
  }
}

for (const [colorScheme, sample] of [
  ["light", "x86-64"],
  ["dark", "AArch64"],
] as const) {
  test(`every view of the ${sample} sample is accessible and fits 1024 pixels in the ${colorScheme} theme`, async ({
    page,
  }) => {
    test.slow();
    await page.emulateMedia({ colorScheme });
    await expectAccessible(page);
    await page.getByRole("button", { name: sample }).click();
    await instrument(page);
    await inEveryView(page, async () => {
      await expect(page.getByRole("alert")).toHaveCount(0);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(1024);
      await expect(page.getByRole("navigation").getByRole("link").last()).toBeInViewport({ ratio: 1 });
      await expectAccessible(page);
    });
  });
}

test("the theme can be chosen, and is remembered", async ({ page }) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.getByRole("button", { name: "Use the dark theme" }).click();
  await page.reload();
  await expect(page.getByRole("button", { name: "Use the light theme" })).toBeVisible();
  await expect.poll(background).not.toBe(light);
});

test("names made of markup and terminal escapes stay text", async ({ page }) => {
  const markup = "<img/src=x/onerror=alert(1)>";
  const object = compile("plain.o", "gcc", "-O1", "-fPIE", "-c", `${ROOT}/web/samples/calculator.c`);
  run(
    "objcopy",
    "--redefine-sym",
    `fill_sieve=${markup}\x1b[2J\u202e`,
    "--rename-section",
    `.rodata=${markup}`,
    object,
  );
  await open(page, compile("<b>$(bold)", "gcc", "-pie", object));
  await instrument(page);
  await expect(page.locator(".commands pre")).toHaveText(/^([\w.+/\s-]| && )+$/);

  const showingName: string[] = [];
  await inEveryView(page, async (view) => {
    if (view === "Symbols") await page.getByRole("searchbox").fill("img");
    await settled(page);
    const text = await page.locator("#root").innerText();
    if (text.includes(`${markup}\\u{1b}[2J\\u{202e}`)) showingName.push(view);
    expect(text.includes("\x1b") || text.includes("\u202e")).toBe(false);
    await expect(page.locator("img, b")).toHaveCount(0);
  });
  expect(showingName).toEqual(expect.arrayContaining(["Relocations", "Symbols", "Functions", "Start-up"]));
});
