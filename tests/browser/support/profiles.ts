// Programs with known counts, their profiles, and the tables that show them.

import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Locator, Page } from "@playwright/test";
import { expect, rowsOf, test } from "./page";
import { CLI, ROOT } from "./paths";

export const ORCHARD = resolve(ROOT, "tests/suites/profile/fixtures/orchard.c");
const LEDGER = resolve(ROOT, "tests/suites/profile/fixtures/ledger.cpp");
const FIXTURES = resolve(ROOT, "tests/browser/fixtures");
export const FUNCTIONS = "Hottest functions";

export function path(name: string): string {
  return test.info().outputPath(name);
}

/** Runs in the test's folder. */
export function shell(script: string): Buffer {
  mkdirSync(path(""), { recursive: true });
  const env = { ...process.env, CLI, ORCHARD, LEDGER, FIXTURES };
  return execFileSync("sh", ["-ec", script], { cwd: path(""), env, stdio: "pipe" });
}

/** Instruments `prog`, runs it once more into `folder`, and gives the profile. */
export function profile(folder = "profiles", options = ""): string {
  shell(`"$CLI" instrument prog -o prog.instrumented ${options}; BOLT_WEB_PROFILE_DIR=${folder} ./prog.instrumented`);
  return join(path(folder), readdirSync(path(folder))[0] ?? "");
}

/** Makes the folder `app`: a program, a library that it finds by `$ORIGIN`, a link, and a file that it reads. */
export function buildApplication(): void {
  shell(`mkdir -p app/bin app/lib app/share
    gcc -O1 -g -shared -fPIC -Wl,-soname,libpress.so.1 "$FIXTURES/press.c" -o app/lib/libpress.so.1
    gcc -O1 -g "$FIXTURES/mill.c" app/lib/libpress.so.1 -Wl,-rpath,'$ORIGIN/../lib' -o app/bin/mill
    echo 40 >app/share/sacks`);
}

/** Runs the commands that the page gives for its download, with `words` after them. */
export async function runCommands(page: Page, words = ""): Promise<string> {
  return shell(`${await page.locator(".commands pre").innerText()} ${words}`).toString();
}

export function choose(page: Page, name: string): Promise<void> {
  return page.getByRole("radio", { name, exact: true }).click();
}

export function row(page: Page, table: string, name: string): Locator {
  return rowsOf(page, table).filter({ has: page.getByText(name, { exact: true }) });
}

export function cells(page: Page, table: string, name: string): Locator {
  return row(page, table, name).getByRole("gridcell");
}

/** One of the headline figures. */
export function figure(page: Page, label: string): Locator {
  return page.locator(".figures > div", { has: page.getByText(label, { exact: true }) }).getByRole("definition");
}

/** Each run of the orchard calls `pick` 90 times. */
export async function expectRuns(page: Page, runs: number): Promise<void> {
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText(String(90 * runs));
  await expect(figure(page, "Runs")).toHaveText(String(runs));
}

/** What the page says of each file of the last drop. */
export function receipt(page: Page): Locator {
  return page.getByRole("region", { name: "Dropped files" }).getByRole("listitem");
}
