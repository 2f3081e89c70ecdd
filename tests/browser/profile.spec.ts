// The views of a profile, on a program whose counts are known.

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { download, drop, expect, expectAccessible, open, rowsOf, showView, test } from "./support/page";
import { cells, choose, FUNCTIONS, ORCHARD, path, profile, row, shell } from "./support/profiles";

async function openOrchard(page: Page, options = ""): Promise<void> {
  shell('gcc -O0 -g "$ORCHARD" -o prog');
  await drop(page, path("prog"), profile("profiles", options));
}

test("lists the hottest functions, by instructions or by calls", async ({ page }) => {
  await openOrchard(page);
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("pear");
  await page.getByRole("button", { name: "Calls" }).click();
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("pick");
  await expect(cells(page, FUNCTIONS, "apple").nth(2)).toHaveText("60");
  await expectAccessible(page);

  await page.getByLabel("Which functions").selectOption("Never ran");
  await page.getByLabel("Find a function").fill("IDL");
  await expect(rowsOf(page, FUNCTIONS)).toHaveText([/^idle/]);
});

test("takes a profile before its program, or both in a folder", async ({ page }) => {
  shell('gcc -O2 "$ORCHARD" -o prog');
  await drop(page, profile());
  await expect(page.getByText("Now drop the original program")).toBeVisible();
  await drop(page, path("prog"));
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("90");

  await page.reload();
  shell(
    "mkdir all; cp -r prog prog.instrumented profiles all; cp /bin/ls all; BOLT_WEB_PROFILE_DIR=all/more ./prog.instrumented",
  );
  await drop(page, path("all"));
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("180");
});

test("a profile that is dropped again is not counted twice", async ({ page }) => {
  await openOrchard(page);
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("90");
  const again = profile();
  await drop(page, again);
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("180");
  await drop(page, again, profile("elsewhere"));
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("270");
});

test("copies and merged files count once, and an overlap is refused by name", async ({ page }) => {
  shell('gcc -O2 "$ORCHARD" -o prog');
  const [a, , c] = [profile("a"), profile("b"), profile("c")];
  shell('"$CLI" merge a b -o ab.bwprof; "$CLI" merge b c -o bc.bwprof; cp a/* copy.bwprof; truncate -s 3G copy.bwprof');
  await drop(page, path("prog"), a, path("copy.bwprof"), path("ab.bwprof"));
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("180");
  await page.reload();
  await drop(page, path("prog"), path("ab.bwprof"), path("bc.bwprof"));
  await expect(page.getByRole("alert")).toHaveText(/(ab.bwprof and bc|bc.bwprof and ab).bwprof share some runs/);
  await expect(page.getByRole("list", { name: "Files" })).toBeVisible();
  await drop(page, c);
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("270");
});

test("refuses a foreign or truncated profile by name", async ({ page }) => {
  shell('gcc -O2 "$ORCHARD" -o prog');
  copyFileSync(profile(), path("old.bwprof"));
  shell('gcc -O1 "$ORCHARD" -o prog');
  writeFileSync(path("cut.bwprof"), readFileSync(profile("new")).subarray(0, 1000));
  await drop(page, path("prog"), path("old.bwprof"), path("cut.bwprof"));
  await expect(page.getByRole("alert")).toHaveText([
    /^cut.bwprof: .* truncated/,
    /^old.bwprof: .* another program or build/,
  ]);
  await expectAccessible(page);
});

test("unknown counts look unknown", async ({ page }) => {
  await openOrchard(page, "--skip apple");
  await expect(cells(page, FUNCTIONS, "apple")).toHaveText(["apple", "?", "?", "?", /B$/, /^0x/]);
  await expect(cells(page, FUNCTIONS, "never")).toHaveText(["never", "0", "0", "0%", /B$/, /^0x/]);
  await choose(page, "Treemap");
  await expect(page.getByRole("link", { name: "apple" })).toHaveClass(/heat-unknown/);
  await expect(page.getByRole("link", { name: "never" })).toHaveClass(/heat-never/);
});

test("follows callers and callees", async ({ page }) => {
  await openOrchard(page);
  await row(page, FUNCTIONS, "pick").click();
  await expect(rowsOf(page, "Callers")).toHaveText(["harvest90"]);
  await expect(rowsOf(page, "Callees")).toHaveText(["appleindirect60", "pearindirect30"]);
  await expectAccessible(page);
  await page.getByRole("link", { name: "pear" }).click();
  await expect(rowsOf(page, "Callers")).toHaveText(["pickindirect30"]);
  await expect(row(page, FUNCTIONS, "pear")).toHaveAttribute("aria-selected", "true");
});

test("shows a function's graph, disassembly and source with counts", async ({ page }) => {
  await openOrchard(page);
  await row(page, FUNCTIONS, "pear").click();
  await choose(page, "Graph");
  const graph = page.getByRole("group", { name: "Control-flow graph" });
  await expect(graph.locator("header b")).toHaveText(["30", "1,305", "1,335", "30"]);
  await expect(graph.locator("text")).toHaveText(["1,305", "1,305", "30", "30"]);
  await expectAccessible(page);

  await choose(page, "Disassembly");
  await expect(rowsOf(page, "Disassembly with counts").filter({ hasText: "xor" })).toHaveText([
    /^1,305.*orchard.c:17$/,
  ]);
  await expectAccessible(page);

  await choose(page, "Source");
  await expect(rowsOf(page, "Source lines").filter({ hasText: /17$/ })).toHaveText(["1,30517"]);
  await drop(page, ORCHARD);
  await expect(rowsOf(page, "Source lines").filter({ hasText: "while (size" })).toHaveText([/^1,33516/]);
  await expectAccessible(page);
});

test("the graph can leave out what never ran", async ({ page }) => {
  await openOrchard(page);
  await row(page, FUNCTIONS, "pick").click();
  await choose(page, "Graph");
  const graph = page.getByRole("group", { name: "Control-flow graph" });
  await expect(graph.getByRole("link", { name: "never" })).toBeVisible();
  await page.getByLabel("Only what ran").check();
  await expect(graph.locator("header b")).toHaveText(["90", "90", "90"]);
});

test("a debug file names a stripped program's functions", async ({ page }) => {
  shell(
    'gcc -O2 -g "$ORCHARD" -o prog; objcopy --only-keep-debug --compress-debug-sections prog prog.debug; strip prog',
  );
  await drop(page, path("prog"), profile());
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("sub_");
  await expect(page.getByText("Drop its debug file")).toBeVisible();
  await page.getByLabel("Find a function").fill("called by main");
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("hint: called by main");
  await page.getByLabel("Find a function").fill("");
  await drop(page, path("prog.debug"));
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("pear");

  await showView(page, "Functions");
  await page.getByLabel("Find a function").fill("pear");
  await expect(rowsOf(page, "Functions")).toHaveText([/pear/]);
  await showView(page, "Instrument");
  await page.getByLabel("Only these functions").fill("pear");
  await page.getByRole("button", { name: "Instrument", exact: true }).click();
  shell('"$CLI" instrument prog --debug-file prog.debug --only pear -o prog.instrumented');
  expect((await download(page, "Download")).bytes.equals(readFileSync(path("prog.instrumented")))).toBe(true);
  const { bytes } = await download(page, "Save the debug file");
  expect(bytes.equals(readFileSync(path("prog.instrumented.debug")))).toBe(true);
});

test("the treemap groups by namespace, and leads to a function", async ({ page }) => {
  shell('g++ -O1 "$LEDGER" -o prog');
  await drop(page, path("prog"), profile());
  await choose(page, "Treemap");
  await choose(page, "Coverage");
  await expectAccessible(page);
  const treemap = page.getByRole("group", { name: "Treemap" });
  await treemap.getByRole("link", { name: "bank", exact: true }).click({ position: { x: 8, y: 1 } });
  await choose(page, "Calls");
  await expect(treemap.getByRole("link", { name: "main" })).toHaveCount(0);
  const areaOf = async (name: string) => {
    const box = await treemap.getByRole("link", { name }).first().boundingBox();
    return box ? box.width * box.height : 0;
  };
  await expect.poll(async () => (await areaOf("bank::post")) / (await areaOf("Credit::cents"))).toBeCloseTo(2, 0);
  await treemap.getByRole("link", { name: "bank::post" }).first().hover();
  await expect(page.getByRole("status")).toContainText("500 calls");
  await treemap.getByRole("link", { name: "bank::post" }).first().click();
  await expect(rowsOf(page, "Callers")).toHaveText(["main500"]);
});

test("compares two profiles", async ({ page }) => {
  await openOrchard(page);
  await expect(rowsOf(page, FUNCTIONS).first()).toContainText("pear");
  profile("thrice");
  profile("thrice");
  await drop(page, profile("thrice"));
  await expect(cells(page, FUNCTIONS, "pick").nth(2)).toHaveText("360");
  await choose(page, "Compare");
  await expectAccessible(page);
  await page.getByRole("radio", { name: "Baseline" }).first().click();
  await choose(page, "Calls");
  await expect(rowsOf(page, "Changes").first().getByRole("gridcell")).toHaveText([
    "pick",
    "90",
    "270",
    "+180",
    "+200%",
  ]);
  await expect(row(page, "Changes", "never")).toHaveCount(0);
  await expectAccessible(page);
});

test("every export is a download, equal to the command line's", async ({ page }) => {
  await openOrchard(page);
  await choose(page, "Export");
  await expectAccessible(page);
  const fromCli = (format: string) => shell(`"$CLI" report prog profiles --format ${format}`);
  const titles = {
    lcov: "lcov",
    fdata: "fdata",
    "call-graph-object": "Call-graph object",
    "call-graph-order": "Call-graph order",
    "symbol-order": "Symbol order",
  };
  for (const [format, title] of Object.entries(titles)) {
    expect((await download(page, title)).bytes.equals(fromCli(format)), format).toBe(true);
  }
  // These three name the program, of which the page knows no folder.
  const json = (await download(page, "JSON")).bytes.toString();
  expect(json).toBe(fromCli("json").toString().replace(path("prog"), "prog"));
  const drcov = (await download(page, "drcov")).bytes.toString("latin1");
  expect(drcov).toBe(fromCli("drcov").toString("latin1").replace(path("prog"), "prog"));
  const pprof = await download(page, "pprof");
  expect(shell(`go tool pprof -symbolize=none -top -sample_index=calls "${pprof.path}"`).toString()).toMatch(
    / 90 .* pick\n/,
  );
});

test("a program without a profile says how to get one", async ({ page }) => {
  await open(page, "/bin/ls");
  await showView(page, "Profile");
  await expect(page.getByRole("button", { name: "Choose profiles" })).toBeVisible();
  await expectAccessible(page);
});

test("a sample comes with its profile and its source", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await showView(page, "Profile");
  await row(page, FUNCTIONS, "main").click();
  await choose(page, "Source");
  await expect(rowsOf(page, "Source lines").filter({ hasText: "int main(" })).toHaveText([/^1\d/]);
});
