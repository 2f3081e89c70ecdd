// A drop adds to the workspace, in any order. It discards nothing, and every file is accounted for.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import type { Page } from "@playwright/test";
import { download, drop, expect, instrument, open, optimize, rowsOf, settled, showView, test } from "./support/page";
import {
  buildApplication,
  cells,
  choose,
  expectRuns,
  figure,
  FUNCTIONS,
  ORCHARD,
  path,
  profile,
  receipt,
  row,
  runCommands,
  shell,
} from "./support/profiles";

async function openOrchard(page: Page): Promise<string> {
  shell('gcc -O1 -g "$ORCHARD" -o prog');
  const first = profile();
  await drop(page, path("prog"), first);
  await expectRuns(page, 1);
  return first;
}

async function showSource(page: Page, name: string): Promise<void> {
  await row(page, FUNCTIONS, name).click();
  await choose(page, "Source");
}

test("a running program's profile gives the new counts when it is dropped again, and a period", async ({ page }) => {
  buildApplication();
  shell('"$CLI" instrument app --module mill -o counted');
  const env = { BOLT_WEB_PROFILE_DIR: path("profiles") };
  const mill = spawn(path("counted/bin/mill"), ["wait"], { env });
  const grinds = cells(page, FUNCTIONS, "grind").nth(2);
  try {
    await once(mill.stdout, "data");
    shell("touch -d 2020-01-01 profiles/*");
    await drop(page, path("app/bin/mill"), path("profiles"));
    await expect(grinds).toHaveText(/^(1|ran)$/);
  } finally {
    mill.stdin.end();
    await once(mill, "exit");
  }
  shell("touch -d 2020-01-01 profiles/*");
  await drop(page, path("profiles"));
  await expect(grinds).toHaveText("2");
  await expect(figure(page, "Runs")).toHaveText("1");

  await choose(page, "Files");
  await page
    .getByLabel(/^Use of .*earlier/)
    .getByText("Subtract")
    .click();
  await choose(page, "Functions");
  await expect(grinds).toHaveText(/^(1|ran)$/);
});

test("a renamed profile and a new run make two runs, with or without the folder", async ({ page }) => {
  const first = await openOrchard(page);
  shell(`mv "${first}" profiles/renamed.bwprof`);
  profile();
  await drop(page, first);
  await expectRuns(page, 2);
  await drop(page, path("profiles"));
  await expect(receipt(page)).toHaveCount(2);
  await expectRuns(page, 2);
});

test("a copied trace or .fdata file counts once", async ({ page }) => {
  shell('gcc -O1 "$ORCHARD" -o prog');
  copyFileSync(profile("trace", "--mode trace"), path("copy"));
  await drop(page, path("prog"), path("trace"), path("copy"));
  await choose(page, "Times");
  await expect(cells(page, "Times of functions", "pick").nth(4)).toHaveText("90");

  await page.reload();
  shell(`"$CLI" report prog "${profile()}" --format fdata -o one.fdata; cp one.fdata two.txt`);
  await drop(page, path("prog"), path("one.fdata"), path("two.txt"));
  await expect(receipt(page).filter({ hasText: "two.txt" })).toContainText("counted from another file");
  await optimize(page);
  const byCli = (files: string) => shell(`"$CLI" optimize prog ${files} -o fast --json`).toString();
  expect(byCli("one.fdata two.txt")).toBe(byCli("one.fdata"));
  const { before } = JSON.parse(byCli("one.fdata")) as { before: { taken_branches: number } };
  const branches = page.getByRole("row", { name: "Taken branches" }).getByRole("cell").first();
  await expect(branches).toHaveText(before.taken_branches.toLocaleString("en"));

  shell(`"$CLI" report prog "${profile()}" --format fdata -o one.fdata; touch -d "+1 min" one.fdata`);
  await drop(page, path("one.fdata"));
  await showView(page, "Files");
  await expect(page.getByRole("list", { name: "Files" })).toContainText("switched off for its later state");
});

test("beside a good profile, a foreign one or junk is refused with the cause, on Optimize too", async ({ page }) => {
  shell('gcc -O2 "$ORCHARD" -o prog; echo nonsense >junk.fdata');
  shell(`printf 'no_lbr\\n1 main 0 1\\n1 parse 0 9\\n1 lex 0 9\\n' >other.fdata`);
  copyFileSync(profile("old"), path("old.bwprof"));
  await openOrchard(page);
  await drop(page, path("old.bwprof"));
  await expect(page.getByRole("alert")).toHaveText([/^old.bwprof: .*another program or build/]);
  await expectRuns(page, 1);

  await drop(page, path("junk.fdata"), path("other.fdata"));
  await expectRuns(page, 1);
  await showView(page, "Optimize");
  await expect(page.getByRole("alert")).toHaveText([
    /^junk.fdata: line 1/,
    /^old.bwprof: .*another program or build/,
    /^other.fdata: \d+% of this profile does not fit the program/,
  ]);
  await page.getByRole("button", { name: "Remove old.bwprof" }).click();
  await expect(page.getByRole("alert")).toHaveCount(2);
});

for (const [helper, note] of [
  ["symbols", "the debug file of prog"],
  ["unstripped", "the unstripped twin of prog"],
] as const) {
  test(`${note} and its source are used, though each comes alone before the profile`, async ({ page }) => {
    shell(
      'gcc -O1 -g "$ORCHARD" -o unstripped; objcopy --only-keep-debug unstripped symbols; strip unstripped -o prog',
    );
    await drop(page, ORCHARD);
    await expect(receipt(page)).toHaveText([/^orchard.c.*source/]);
    await open(page, path("prog"));
    await drop(page, path(helper));
    await expect(receipt(page)).toContainText([note]);
    await drop(page, profile());
    await showSource(page, "pear");
    await expect(rowsOf(page, "Source lines").filter({ hasText: "while (size" })).toHaveCount(1);
    await expect(page).toHaveTitle("prog · bolt-web");

    await showView(page, "Functions");
    await expect(page.getByRole("gridcell", { name: "harvest", exact: true })).toBeVisible();
    await showView(page, "Instrument");
    await page.getByLabel("Skip these functions").fill("harvest");
    await instrument(page);
    await expect(row(page, "Skipped functions", "harvest")).toBeVisible();
  });
}

test("the work stays when a Go program, a damaged file, a copy or a library's run folder is dropped", async ({
  page,
}) => {
  await openOrchard(page);
  buildApplication();
  shell(`head -c 5000 prog >cut; cp "$(go env GOROOT)/bin/gofmt" .; mkdir run
    "$CLI" instrument app/lib/libpress.so.1 -o run/libpress.so.1; LD_LIBRARY_PATH="$PWD/run" app/bin/mill`);
  const notes = { gofmt: /Go/, cut: /truncated|damaged/, "prog.instrumented": /a rewritten copy of prog/ };
  for (const [name, note] of Object.entries(notes)) {
    await drop(page, path(name));
    await expect(receipt(page).filter({ hasText: name })).toContainText(note);
    await expectRuns(page, 1);
  }
  await drop(page, path("run"));
  await expect(page.getByRole("alert")).toContainText("another program or build (libpress.so.1)");
  await expectRuns(page, 1);

  await drop(page, path("app/lib/libpress.so.1"));
  await expect(cells(page, FUNCTIONS, "press").nth(2)).toHaveText("40");
  await page.getByLabel("Chosen file").selectOption("prog");
  await expectRuns(page, 1);

  await page.getByLabel("Chosen file").selectOption("gofmt");
  await showView(page, "Overview");
  await expect(page.getByText(/cannot be instrumented: .*Go/)).toBeVisible();
  await expect(page.getByRole("link", { name: "Instrument it" })).toHaveCount(0);
});

test("there is a word on each of three programs, a script with a zip, and an empty folder", async ({ page }) => {
  shell("mkdir empty; printf '#!/bin/sh\\n' >script; python3 -m zipfile -c notes.zip script");
  await drop(page, path("empty"));
  await expect(receipt(page)).toHaveText(["empty: this folder is empty"]);
  await drop(page, path("script"), path("notes.zip"));
  await expect(receipt(page)).toHaveText([/^notes.zip: .*holds no ELF file/, /^script: this is a script/]);
  await drop(page, "/usr/bin/ls", "/usr/bin/cat", "/usr/bin/sort");
  await expect(page.getByRole("list", { name: "Files" }).getByRole("listitem")).toHaveText([
    /^cat.*a program/,
    /^empty/,
    /^ls.*a program/,
    /^notes.zip/,
    /^script/,
    /^sort.*a program/,
  ]);

  await page.getByRole("button", { name: "Remove ls" }).click();
  await expect(page).toHaveTitle("cat · bolt-web");
  page.once("dialog", (dialog) => void dialog.accept());
  await page.getByRole("button", { name: "Remove all" }).click();
  await expect(page.getByRole("button", { name: "Choose a file" })).toBeVisible();
});

test("of two sources with one name, the right one is shown, or there is a question", async ({ page }) => {
  shell(`mkdir a b; echo 'int apple(void) { return 1; }' >a/util.c; echo 'int beech(void) { return 22; }' >b/util.c
    echo 'int apple(void), beech(void); int main(void) { return apple() + beech() - 23; }' >main.c
    gcc -g main.c a/util.c b/util.c -o prog`);
  await drop(page, path("prog"), profile(), path("a/util.c"), path("b/util.c"));
  await showSource(page, "apple");
  const [lines, question] = [rowsOf(page, "Source lines"), page.getByLabel("Which file is this?")];
  await expect(question).toBeVisible();
  await expect(lines).toHaveText(["11"]);
  await question.selectOption("util.c (earlier), 30 B");
  await expect(lines.first()).toContainText("int apple");

  await drop(page, path("a"), path("b"));
  await showSource(page, "beech");
  await expect(lines.first()).toContainText("int beech");
  await expect(question).toHaveCount(0);
});

test("a sample's own profile gives way to the user's", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await instrument(page);
  await download(page, "Download");
  await runCommands(page, "'6*7'");
  await drop(page, path(readdirSync(path("")).find((name) => name.endsWith(".bwprof")) ?? ""));
  await expect(figure(page, "Runs")).toHaveText("1");
  await expect(cells(page, FUNCTIONS, "fibonacci").nth(2)).toHaveText("0");
  await choose(page, "Files");
  await expect(page.getByRole("list", { name: "Files" })).toContainText("came with the sample, switched off");
});

test("a file that was rebuilt must be opened again, and the old build keeps its profile", async ({ page }) => {
  await openOrchard(page);
  shell('gcc -O2 "$ORCHARD" -o prog; touch -d "+1 min" prog');
  await showView(page, "Instrument");
  await page.getByRole("button", { name: "Instrument" }).click();
  await expect(page.getByRole("alert")).toContainText(/^prog has changed on disk.*Open it again/);

  await drop(page, path("prog"));
  await expect(page.getByRole("heading", { name: /executable/ })).toBeVisible();
  await instrument(page);
  expect((await download(page, "Download")).bytes.equals(shell('"$CLI" instrument prog -o cli >&2; cat cli'))).toBe(
    true,
  );
  await page.getByLabel("Chosen file").selectOption("prog (earlier)");
  await showView(page, "Profile");
  await expectRuns(page, 1);
});

test("files in any order and grouping, with repeats and renames, give the CLI's report", async ({ page }) => {
  shell('gcc -O1 -g "$ORCHARD" -o full; objcopy --only-keep-debug full names; strip full -o prog');
  const [a, b, c] = [profile("a"), profile("b"), profile("c", "--skip apple")];
  shell(`cp "${a}" early; "$CLI" merge a b -o merged; "$CLI" instrument /usr/bin/true -o true`);
  shell("BOLT_WEB_PROFILE_DIR=foreign ./true; mv foreign/* stranger");
  profile("a");
  const expected = shell('"$CLI" report prog a b c early merged --debug-file names --format json').toString();
  expect(expected).toMatch(/"runs": ?4/);
  const files = [
    a,
    b,
    c,
    ORCHARD,
    ...["prog", "names", "full", "early", "merged", "stranger", "prog.instrumented"].map(path),
  ];

  let seed = 20_240_229;
  const random = (below: number) => (seed = (seed * 48_271) % 2_147_483_647) % below;
  for (let round = 0; round < 6; round++) {
    const waiting = [...files, ...files.filter(() => random(3) === 0)];
    await page.reload();
    for (let batch = 0; waiting.length > 0; batch++) {
      const group = Array.from({ length: 1 + random(5) }).flatMap(() => waiting.splice(random(waiting.length || 1), 1));
      const folder = path(`drop-${round}-${batch}`);
      mkdirSync(folder);
      // The report names the program, so that alone keeps its name.
      const names = group.map((file) =>
        file === path("prog") || random(2) ? basename(file) : `renamed-${random(1e6)}`,
      );
      const asFolder = random(3) === 0 && !group.includes(path("prog")) && new Set(names).size === names.length;
      const copies = group.map((file, index) => {
        const within = asFolder ? folder : join(folder, String(index));
        mkdirSync(within, { recursive: true });
        copyFileSync(file, join(within, names[index] ?? ""));
        return join(within, names[index] ?? "");
      });
      await drop(page, ...(asFolder ? [folder] : copies));
    }
    await drop(page, path("prog"), b);
    await expect(receipt(page)).toHaveText([/^prog/, /^prog/]);
    await settled(page);
    await showView(page, "Profile");
    await choose(page, "Export");
    const withoutFolder = expected.replaceAll(path("prog"), "prog");
    await expect(async () => expect((await download(page, "JSON")).bytes.toString()).toBe(withoutFolder)).toPass({
      timeout: 20_000,
    });
  }
});
