// Changing a program: each action where its object is, and what the download then does.

import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import {
  compile,
  download,
  drop,
  expect,
  expectAccessible,
  open,
  rowsOf,
  run,
  showView,
  symbolAddress,
  test,
} from "./support/page";
import { CLI, samplePath } from "./support/paths";

const SAMPLE = samplePath("x86_64");

const changes = (page: Page) => page.getByRole("list", { name: "Changes" });
const lines = (page: Page) => rowsOf(page, "Disassembly");

async function showFunction(page: Page, text: string): Promise<void> {
  await showView(page, "Functions");
  await page.getByRole("searchbox").fill(text);
  const name = text.replace("0x", "sub_");
  await rowsOf(page, "Functions").getByText(name, { exact: true }).click();
  await expect(page.getByRole("heading", { name, exact: true })).toBeVisible();
}

/** Presses the button of an action, fills in its form and applies that. */
async function submit(page: Page, button: string, fields: Record<string, string> = {}): Promise<void> {
  await page.getByRole("button", { name: button }).click();
  for (const [label, value] of Object.entries(fields)) {
    const field = page.getByRole("dialog").getByLabel(label, { exact: true });
    if (await field.evaluate((element) => element instanceof HTMLSelectElement)) await field.selectOption(value);
    else await field.fill(value);
  }
  await page.getByRole("dialog").getByRole("button", { name: "Apply" }).click();
}

async function change(page: Page, button: string, fields?: Record<string, string>): Promise<void> {
  await submit(page, button, fields);
  await expect(page.getByRole("dialog")).toHaveCount(0);
}

async function runEdited(page: Page, ...args: string[]): Promise<{ path: string; stdout: string; stderr: string }> {
  const { path } = await download(page, "Edited file");
  chmodSync(path, 0o755);
  const { status, stdout, stderr } = spawnSync(path, args, { encoding: "utf8" });
  expect(status, stderr).toBe(0);
  return { path, stdout, stderr };
}

function objectOf(code: string, compiler = "gcc"): string {
  const source = test.info().outputPath("hook.c");
  writeFileSync(source, code);
  return compile("hook.o", compiler, "-O2", "-fPIC", "-c", source);
}

const wrapper = (added: number) =>
  objectOf(`long real_factorial(long); long my_factorial(long n) { return real_factorial(n) + ${added}; }`);

test("a stripped program gets a stub, and a wrapper from a dropped object, as on the command line", async ({
  page,
}) => {
  const stripped = compile("stripped", "strip", SAMPLE);
  await open(page, stripped);
  await showFunction(page, symbolAddress(SAMPLE, "fibonacci"));
  await change(page, "Stub…", { "Value to return": "42" });
  await expect(page.getByRole("columnheader", { name: "Changed" })).toBeVisible();
  await expect(page.locator(".listing .added").first()).toBeVisible();

  await drop(page, objectOf("long real_primes(long); long my_primes(long n) { return real_primes(n) + 1000; }"));
  await expect(page.getByRole("region", { name: "Dropped files" })).toContainText("1 function to stripped: my_primes");
  await showFunction(page, symbolAddress(SAMPLE, "count_primes"));
  await change(page, "Replace…");
  await expect(changes(page).getByRole("listitem")).toHaveText([/return 0x2a/, "add hook.o", /with my_primes/]);
  await expectAccessible(page);

  const { path, stdout } = await runEdited(page, "fibonacci(10)", "primes(100)", "factorial(4)");
  expect(stdout).toBe("fibonacci(10) = 42\nprimes(100) = 1025\nfactorial(4) = 24\n3 expressions\n");
  const replayed = compile("replayed", CLI, "patch", stripped, (await download(page, "Edit list")).path);
  expect(readFileSync(path).equals(readFileSync(replayed))).toBe(true);

  // The object leaves with the last edit that uses it, and undo brings both back, in any view.
  await showView(page, "Layout");
  await page.getByRole("button", { name: "Drop change 3" }).click();
  await expect(changes(page).getByRole("listitem")).toHaveCount(1);
  await page.keyboard.press("Control+z");
  await expect(changes(page).getByRole("listitem")).toHaveCount(3);
});

test("a rebuilt object takes the place of its earlier build, and another CPU's is refused", async ({ page }) => {
  await open(page, SAMPLE);
  await drop(page, objectOf("int foreign(void) { return 1; }", "aarch64-linux-gnu-gcc"));
  await expect(page.getByText("It cannot be linked in")).toBeVisible();
  await drop(page, wrapper(100));
  await expect(page.getByText("my_factorial")).toBeVisible();
  await showFunction(page, "factorial");
  await change(page, "Replace…");
  expect((await runEdited(page, "factorial(1)")).stdout).toContain("= 101");

  await drop(page, wrapper(200_000));
  await page.getByRole("button", { name: "Use this build" }).click();
  await expect(page.getByRole("region", { name: "Dropped files" })).toHaveCount(0);
  expect((await runEdited(page, "factorial(1)")).stdout).toContain("= 200001");
});

test("the sample's factorial logs its calls, and so does an import", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await page.getByRole("button", { name: "Make factorial log its calls" }).click();
  await expect(page.getByRole("heading", { name: "factorial" })).toBeVisible();
  await expect(page.getByRole("columnheader", { name: "Changed" })).toBeVisible();

  await showView(page, "Symbols");
  await page.getByRole("searchbox").fill("strtol");
  await expect(rowsOf(page, "Symbols").first()).toContainText("strtol");
  await rowsOf(page, "Symbols").first().getByText("(import)").click();
  await change(page, "Log calls…", { "Argument 1": "hex" });
  await change(page, "Log calls…", { "Argument 1": "string", Result: "long" });
  const { stderr } = await runEdited(page, "factorial(5)");
  expect(stderr.match(/^strtol.*/gm)).toEqual(['strtol("5)") = 5']);
  expect(stderr).toContain("factorial(5) = 120\n");
});

test("a branch is forced, and a function is called before an instruction", async ({ page }) => {
  await open(page, SAMPLE);
  await showFunction(page, "count_primes");
  await expect(page.getByRole("button", { name: "Always branch" })).toHaveCount(0);
  // Its first branch goes to the complaint that the number is too large.
  await lines(page)
    .filter({ has: page.locator(".mnemonic", { hasText: /^j/ }) })
    .first()
    .getByRole("gridcell")
    .first()
    .click();
  await page.getByRole("button", { name: "Always branch" }).click();
  await expect(page.locator(".listing .added").first()).toContainText("jmp");
  await expect(runEdited(page, "primes(10)")).rejects.toThrow("too large");
  await page.getByRole("button", { name: "Never branch" }).click();
  await expect(changes(page).getByRole("listitem")).toHaveText([/never branch/]);

  await drop(page, objectOf('int puts(const char *); void observe(void *registers) { puts("seen"); }'));
  await expect(page.getByText("observe")).toBeVisible();
  await lines(page).first().getByRole("gridcell").first().click();
  await change(page, "Call before…");
  expect((await runEdited(page, "primes(10)")).stdout).toContain("seen\nprimes(10) = 4");
});

test("bytes are changed in the dock, and a mistake is explained in its form", async ({ page }) => {
  await open(page, SAMPLE);
  const offset = readFileSync(SAMPLE).indexOf("expressions\n");
  await page.evaluate((hash) => (location.hash = hash), `#/layout?offset=0x${offset.toString(16)}`);
  await submit(page, "Change the bytes", { "New bytes": "6f 6" });
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("two hex digits");
  await expectAccessible(page);
  await page.keyboard.press("Escape");
  await change(page, "Change the bytes", { "Written as": "string", "New text": "sums" });
  await expect(page.locator(".hex-bytes .changed")).toHaveCount(5);
  expect((await runEdited(page, "1+1")).stdout).toBe("1+1 = 2\n1 sums");
});

test("the interpreter, libraries and run path are changed in Overview", async ({ page }) => {
  await open(page, SAMPLE);
  await change(page, "Change the interpreter", { Path: "/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" });
  await change(page, "Add a library", { Library: "libm.so.6" });
  await change(page, "Add a library", { Library: "libabsent.so" });
  await change(page, "Replace libm.so.6", { Library: "libdl.so.2" });
  await page.getByRole("button", { name: "Do not need libabsent.so" }).click();
  await change(page, "Change the run path", { Folders: "/opt/old", Searched: "DT_RPATH" });
  await change(page, "Change the run path", { Folders: "$ORIGIN/lib", Searched: "DT_RUNPATH" });
  await expect(page.locator(".identity")).toContainText("$ORIGIN/lib");

  const { path, stdout } = await runEdited(page, "1+1");
  expect(stdout).toContain("1+1 = 2");
  expect(
    run("readelf", "-ldW", path)
      .match(/(interpreter|library|runpath|rpath): .*/g)
      ?.toSorted(),
  ).toEqual([
    "interpreter: /lib/x86_64-linux-gnu/ld-linux-x86-64.so.2]",
    "library: [libc.so.6]",
    "library: [libdl.so.2]",
    "runpath: [$ORIGIN/lib]",
  ]);
});
