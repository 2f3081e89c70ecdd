import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { PAGE_URL } from "./paths";

export { expect };

/** Each test starts on the page as a double click opens it, offline, and fails if the page logs or throws an error. */
export const test = base.extend({
  page: async ({ page, context }, run) => {
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      if (message.type() === "error") errors.push(message.text());
    });
    await context.setOffline(true);
    await page.goto(PAGE_URL);
    await run(page);
    expect(errors).toEqual([]);
  },
});

export function run(program: string, ...args: string[]): string {
  return execFileSync(program, args, { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}

/** Drags files from the desktop onto the page. */
export async function drop(page: Page, ...files: string[]): Promise<void> {
  const browser = await page.context().newCDPSession(page);
  const data = { items: [], files, dragOperationsMask: 1 };
  await page.getByRole("heading", { name: "bolt-web", exact: true }).waitFor();
  const landing = await page.evaluateHandle(() => {
    const state = { hasLanded: false };
    addEventListener("drop", () => (state.hasLanded = true), { once: true });
    return state;
  });
  // A drop goes to the element that was last dragged over, and is lost if the page has replaced that meanwhile.
  await expect(async () => {
    if (await landing.evaluate(({ hasLanded }) => hasLanded)) return;
    for (const type of ["dragEnter", "dragOver", "drop"] as const) {
      await browser.send("Input.dispatchDragEvent", { type, x: 500, y: 300, data });
    }
    await expect.poll(() => landing.evaluate(({ hasLanded }) => hasLanded), { timeout: 2000 }).toBe(true);
  }).toPass({ timeout: 30_000 });
}

/** Drops a file and waits until it is open. */
export async function open(page: Page, path: string): Promise<void> {
  await drop(page, path);
  await expect(page).toHaveTitle(`${basename(path)} · bolt-web`);
}

export async function showView(page: Page, title: string): Promise<void> {
  await page.getByRole("navigation").getByRole("link", { name: title }).click();
}

/** Presses a download button, saves the file in the test's folder, and gives its path and contents. */
export async function download(page: Page, button: string | RegExp): Promise<{ path: string; bytes: Buffer }> {
  const [started] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: button }).click(),
  ]);
  const path = test.info().outputPath(started.suggestedFilename());
  await started.saveAs(path);
  return { path, bytes: readFileSync(path) };
}

/** The drawn rows of the table with this label, without its heading. */
export function rowsOf(page: Page, label: string): Locator {
  return page.getByRole("grid", { name: label, exact: true }).getByRole("rowgroup").getByRole("row");
}

/** Waits until every answer has arrived and is drawn. */
export async function settled(page: Page): Promise<void> {
  await expect(page.locator("[aria-busy=true], [role=progressbar]")).toHaveCount(0);
}

export async function expectAccessible(page: Page): Promise<void> {
  await settled(page);
  const { violations } = await new AxeBuilder({ page }).setLegacyMode().analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  expect(serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))).toEqual([]);
}

/** Instruments the open file with the options as they stand. */
export function instrument(page: Page): Promise<void> {
  return rewrite(page, "Instrument");
}

export function optimize(page: Page): Promise<void> {
  return rewrite(page, "Optimize");
}

async function rewrite(page: Page, view: string): Promise<void> {
  await showView(page, view);
  await page.getByRole("button", { name: view, exact: true }).click();
  await expect(page.getByRole("button", { name: "Download" })).toBeVisible({ timeout: 100_000 });
}

/** Runs a tool that takes `-o`, to make a file of this name in the test's folder. */
export function compile(name: string, tool: string, ...args: string[]): string {
  const output = test.info().outputPath(name);
  run(tool, ...args, "-o", output);
  return output;
}

export function symbolAddress(file: string, name: string): string {
  const digits = new RegExp(`^0*(\\w+) \\w ${name}$`, "m").exec(run("nm", file))?.[1];
  if (!digits) throw new Error(`${file} does not define ${name}`);
  return `0x${digits}`;
}
