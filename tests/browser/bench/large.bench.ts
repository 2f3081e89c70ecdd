// The page on very large files, beside a native program doing the same job in the same run: `bench/page`.

import { execFileSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import type { Page } from "@playwright/test";
import { download, drop, expect, open, rowsOf, settled, showView, test } from "../support/page";
import { CLI } from "../support/paths";

const CHROMIUM = "/usr/lib/chromium/chromium";
const LIBLLVM = "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1";

async function seconds(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function native(program: string, ...args: string[]): Promise<number> {
  return seconds(() =>
    execFileSync(program, args, { stdio: "ignore", env: { ...process.env, RAYON_NUM_THREADS: "1" } }),
  );
}

/** Waits frame by frame, where Playwright's own waits would back off to a second between looks. */
function appears(page: Page, selector: string): Promise<unknown> {
  return page.waitForFunction((wanted) => document.querySelector(wanted), selector, { timeout: 600_000 });
}

type Gesture = { scrollTo: number } | { control: string; value: string };

/** Milliseconds from a gesture until the frame that shows its rows. It runs in the page. */
async function latency(gesture: Gesture): Promise<number> {
  const table = document.querySelector("[aria-label=Relocations]") as HTMLElement;
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  if ("scrollTo" in gesture) {
    table.scrollTop = gesture.scrollTo * table.scrollHeight;
  } else {
    const control = document.querySelector(`.relocation-table [aria-label="${gesture.control}"]`) as HTMLElement;
    // A text field reports by "input", and a menu by "change".
    Reflect.set(control, "value", gesture.value);
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  }
  await frame();
  do await frame();
  while (table.ariaBusy === "true");
  return performance.now() - start;
}

async function reportLatencies(page: Page, what: string, gestures: Gesture[]): Promise<void> {
  const times: number[] = [];
  for (const gesture of gestures) {
    times.push(await page.evaluate(latency, gesture));
    await settled(page);
  }
  times.sort((left, right) => left - right);
  console.log(
    `${what}: median ${times[times.length >> 1]?.toFixed(0) ?? ""} ms, worst ${times.at(-1)?.toFixed(0) ?? ""} ms`,
  );
}

test("opening Chromium, and scrolling and filtering its relocations", async ({ page }) => {
  const peer = await native("readelf", "-rW", CHROMIUM);
  const opening = await seconds(() => drop(page, CHROMIUM).then(() => appears(page, ".identity")));
  const listing = await seconds(() =>
    page.keyboard.press("3").then(() => appears(page, "[aria-label=Relocations] bdi")),
  );
  const count = Number(await page.getByRole("grid", { name: "Relocations" }).getAttribute("aria-rowcount")) - 1;
  console.log(`${CHROMIUM}: ${statSync(CHROMIUM).size} bytes, ${count} relocations`);
  console.log(
    `open ${opening.toFixed(2)} s, first rows ${listing.toFixed(2)} s later; readelf -r ${peer.toFixed(2)} s`,
  );
  await settled(page);

  await reportLatencies(
    page,
    "scroll",
    Array.from({ length: 20 }, (_, index) => ({ scrollTo: ((index + 1) * 0.37) % 1 })),
  );
  const values = (control: string, all: string[]) => all.map((value) => ({ control, value }));
  await reportLatencies(page, "filter", [
    ...values("Type", ["R_X86_64_RELATIVE", "R_X86_64_JUMP_SLOT", ""]),
    ...values("Section", [".data.rel.ro", ".data", ""]),
    ...values("Target", [".text", ".rodata", ""]),
    ...values("Symbol or address", ["m", "me", "mem", "memc", "memcpy"]),
  ]);
  await expect(rowsOf(page, "Relocations").first()).toContainText("memcpy");
});

for (const file of [LIBLLVM, CHROMIUM]) {
  test(`instrumenting ${file}`, async ({ page }) => {
    const byCli = test.info().outputPath("by-cli");
    const peer = await native(CLI, "instrument", file, "-o", byCli);
    await open(page, file);
    await settled(page);
    await showView(page, "Instrument");
    const button = page.getByRole("button", { name: "Instrument" });
    const time = await seconds(() => button.click().then(() => appears(page, ".steps, [role=alert]")));
    const [refusal] = await page.getByRole("alert").allInnerTexts();
    console.log(
      `page ${time.toFixed(1)} s, single-threaded CLI ${peer.toFixed(1)} s: ${refusal ?? `${(time / peer).toFixed(2)}x`}`,
    );
    if (!refusal) expect((await download(page, "Download")).bytes.equals(readFileSync(byCli))).toBe(true);
  });
}
