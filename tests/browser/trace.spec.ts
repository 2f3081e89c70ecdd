// The timeline, the flame graph and the times of a trace, on a program whose calls are known.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Locator, Page } from "@playwright/test";
import { download, drop, expect, expectAccessible, rowsOf, settled, test } from "./support/page";
import { CLI, ROOT } from "./support/paths";

const WORKERS = resolve(ROOT, "tests/suites/trace/programs/workers.c");
const SPEEDSCOPE = pathToFileURL(resolve(ROOT, "node_modules/speedscope/dist/release/index.html")).href;

function path(name: string): string {
  return test.info().outputPath(name);
}

function shell(script: string): Buffer {
  mkdirSync(path(""), { recursive: true });
  return execFileSync("sh", ["-ec", script], {
    cwd: path(""),
    env: { ...process.env, CLI, WORKERS },
    maxBuffer: 1 << 26,
  });
}

function record(calls: number, settings = ""): void {
  shell(`gcc -O0 -pthread "$WORKERS" -o prog
    "$CLI" instrument prog -o prog.traced --mode trace --skip '_*' --skip frame_dummy --skip '*tm_clones' 2>&1
    ${settings} BOLT_WEB_PROFILE_DIR=profiles ./prog.traced ${calls}`);
}

async function openTrace(page: Page, calls: number, settings = ""): Promise<void> {
  record(calls, settings);
  await drop(page, path("prog"), path("profiles"));
  await page.getByRole("radio", { name: "Timeline" }).waitFor();
  await settled(page);
}

function choose(page: Page, name: string): Promise<void> {
  return page.getByRole("radio", { name, exact: true }).click();
}

function status(page: Page): Locator {
  return page.getByRole("status", { name: "Selected call" });
}

/** A point in the chart's row `row`, where row 0 is the first heading. */
async function at(page: Page, row: number, fraction: number): Promise<{ position: { x: number; y: number } }> {
  await settled(page);
  const width = (await page.locator("canvas").boundingBox())?.width ?? 0;
  return { position: { x: width * fraction, y: 22 + 18 * row + 9 } };
}

async function walk(page: Page, steps: [key: string, name: string][]): Promise<void> {
  for (const [key, name] of steps) {
    await page.getByRole("application").press(key);
    await expect(status(page).getByRole("link")).toHaveText(name);
  }
}

test("the timeline follows the pointer and the keys", async ({ page }) => {
  await openTrace(page, 4000);
  const [canvas, heading] = [page.locator("canvas"), page.getByRole("heading", { name: "Timeline" })];
  const whole = (await heading.textContent()) ?? "";
  await canvas.hover(await at(page, 2, 0.98));
  await expect(page.getByRole("tooltip")).toHaveText(/ms nap$/);
  await canvas.click(await at(page, 2, 0.98));
  await expect(status(page)).toHaveText(/^nap[\d.]+ ms in all/);
  await expectAccessible(page);

  await walk(page, [
    ["ArrowLeft", "work"],
    ["ArrowDown", "fill"],
    ["ArrowRight", "sort"],
    ["ArrowDown", "partition"],
    ["ArrowDown", "compare"],
  ]);
  await page.keyboard.press("Enter");
  await expect(heading).not.toHaveText(whole);
  await canvas.hover(await at(page, 5, 0.5));
  await expect(page.getByRole("tooltip")).toHaveText(/s compare$/);
  await page.getByRole("button", { name: "Show all" }).click();
  await expect(heading).toHaveText(whole);

  // Folded, the first thread leaves row 2 to the second one's outermost call.
  await canvas.click(await at(page, 0, 0.5));
  await canvas.dblclick(await at(page, 1, 0.5));
  await canvas.click(await at(page, 2, 0.5));
  await expect(status(page).getByRole("link")).toHaveText("work");
  await status(page).getByRole("link").click();
  await expect(rowsOf(page, "Hottest functions").and(page.locator("[aria-selected=true]"))).toContainText("work");
});

test("the flame graph adds up calls, over all threads or one", async ({ page }) => {
  await openTrace(page, 4000);
  await choose(page, "Flame graph");
  await page.locator("canvas").click(await at(page, 1, 0.01));
  await expect(status(page)).toHaveText(/^main.* 1 call$/);
  await expectAccessible(page);
  await page.getByLabel("Thread", { exact: true }).selectOption({ index: 2 });
  await page.locator("canvas").click(await at(page, 1, 0.99));
  await expect(status(page)).toHaveText(/^work/);
  await page.keyboard.press("ArrowDown");
  await expect(status(page)).toHaveText(/^(sort|fill).* 2 calls$/);
});

test("a million events open, and zoom down to one call", async ({ page }) => {
  await openTrace(page, 500_000);
  const canvas = page.locator("canvas");
  await choose(page, "Times");
  await page.getByRole("button", { name: "Calls" }).click();
  const report = JSON.parse(shell('"$CLI" report prog profiles --format json --sort calls --top 1').toString()) as {
    trace: { events: number };
    functions: [{ calls: number }];
  };
  expect(report.trace.events).toBeGreaterThan(1_000_000);
  const first = rowsOf(page, "Times of functions").first();
  await expect(first).toContainText("compare");
  await expect(first).toContainText(report.functions[0].calls.toLocaleString("en"));
  await expectAccessible(page);

  await first.dblclick();
  await expect(status(page).getByRole("link")).toHaveText("compare");
  await page.getByRole("button", { name: "Show all" }).click();
  await walk(page, [["ArrowUp", "partition"]]);
  await canvas.hover(await at(page, 1, 0.1));
  const heading = page.getByRole("heading", { name: "Timeline" });
  await page.keyboard.down("Control");
  for (let turn = 0; turn < 60; turn++) await page.mouse.wheel(0, -100);
  await expect(heading).toHaveText("Timeline 20 ns in view");
});

test("opens on the first of several runs that lie far apart", async ({ page }) => {
  record(4000);
  shell("sleep 3; BOLT_WEB_PROFILE_DIR=profiles ./prog.traced 4000");
  await drop(page, path("prog"), path("profiles"));
  await expect(page.getByRole("heading", { name: "Timeline" })).toHaveText(/ ms in view/);
  await page.getByRole("button", { name: "Show all" }).click();
  await expect(page.getByRole("heading", { name: "Timeline" })).toHaveText(/ s in view/);
});

test("says what a full or an empty log lacks", async ({ page }) => {
  await openTrace(page, 100_000, "BOLT_WEB_TRACE_MB=1");
  await expect(page.getByText("The log ran out of room")).toBeVisible();
  await choose(page, "Times");
  await expect(page.getByRole("columnheader", { name: "Not logged" })).toBeVisible();

  await page.reload();
  shell("rm -r profiles");
  await openTrace(page, 4000, "BOLT_WEB_TRACE=off");
  await choose(page, "Timeline");
  await expect(page.getByText("No traced function ran")).toBeVisible();
});

test("exports the same bytes as the command line", async ({ page }) => {
  await openTrace(page, 4000);
  await choose(page, "Export");
  const formats = { perfetto: "Perfetto", folded: "Folded stacks", xray: "XRay log", "xray-map": "XRay map" };
  for (const [format, button] of Object.entries(formats)) {
    const { bytes } = await download(page, button);
    expect(bytes.equals(shell(`"$CLI" report prog profiles --format ${format}`)), format).toBe(true);
  }
});

test("speedscope finds our stacks and times in the Perfetto export", async ({ context }) => {
  record(4000);
  shell('"$CLI" report prog profiles --format perfetto -o trace.json');
  const page = await context.newPage();
  await page.goto(SPEEDSCOPE);
  await page.locator("input[type=file]").setInputFiles(path("trace.json"));
  const [saved] = await Promise.all([page.waitForEvent("download"), page.getByText("Export").click()]);
  const { shared, profiles } = JSON.parse(readFileSync(await saved.path(), "utf8")) as {
    shared: { frames: { name: string }[] };
    profiles: { events: { type: "O" | "C"; frame: number; at: number }[] }[];
  };

  const own = new Map<string, number>();
  for (const { events } of profiles) {
    const stack: string[] = [];
    events.forEach(({ type, frame, at }, index) => {
      if (type === "O") stack.push(shared.frames[frame]?.name ?? "");
      else stack.pop();
      const nanoseconds = Math.round(((events[index + 1]?.at ?? at) - at) * 1000);
      if (nanoseconds > 0) own.set(stack.join(";"), (own.get(stack.join(";")) ?? 0) + nanoseconds);
    });
  }
  const folded = shell('"$CLI" report prog profiles --format folded').toString().trim().split("\n");
  expect([...own].map((entry) => entry.join(" ")).sort()).toEqual(folded.sort());
});
