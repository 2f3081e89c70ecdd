// A program with its libraries, as an archive or a folder.

import { readFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { download, drop, expect, expectAccessible, instrument, optimize, rowsOf, showView, test } from "./support/page";
import { buildApplication, cells, choose, figure, FUNCTIONS, path, runCommands, shell } from "./support/profiles";

interface Report {
  modules: { name: string; instructions: number }[];
  functions: unknown[];
}

function modules(page: Page) {
  return page.getByRole("list", { name: "Modules", exact: true }).getByRole("listitem");
}

test("an archive goes through instrument, run, report and optimise, to the CLI's bytes", async ({ page }) => {
  buildApplication();
  shell("ln -s mill app/bin/grinder; gcc -c $FIXTURES/press.c -o app/lib/press.o; tar -czf app.tar.gz app");
  const expected = shell("app/bin/mill").toString();
  await drop(page, path("app.tar.gz"));
  await expect(modules(page)).toHaveText([
    /bin\/mill.*Needslibpress.so.1Needs, absentlibc.so.6/,
    /lib\/libpress.so.1library/,
  ]);
  await expectAccessible(page);

  await instrument(page);
  await expectAccessible(page);
  const instrumented = await download(page, "Download");
  expect(instrumented.path).toBe(path("app.instrumented.tar.gz"));
  expect(instrumented.bytes.equals(shell('"$CLI" instrument app.tar.gz -o cli.tar.gz >&2; cat cli.tar.gz'))).toBe(true);
  expect(await runCommands(page)).toBe(expected);

  await drop(page, path("profiles"));
  const report = JSON.parse(shell('"$CLI" report app.tar.gz profiles --format json').toString()) as Report;
  expect(report.modules.map(({ name }) => name)).toEqual(["libpress.so.1", "mill"]);
  for (const { name, instructions } of report.modules) {
    await expect(cells(page, "Shares of modules", name).nth(2)).toHaveText(instructions.toLocaleString("en"));
  }
  await expect(cells(page, FUNCTIONS, "squeeze")).toHaveText(["squeeze", /\d/, "4,000", "libpress.so.1"]);
  await expectAccessible(page);
  await choose(page, "Export");
  expect((JSON.parse((await download(page, "JSON")).bytes.toString()) as Report).functions).toEqual(report.functions);

  await choose(page, "Treemap");
  const treemap = page.getByRole("group", { name: "Treemap" });
  await expect(treemap.getByRole("link", { name: "mill", exact: true })).toBeVisible();
  await treemap.getByRole("link", { name: "squeeze" }).click();
  await expect(page).toHaveTitle("libpress.so.1 · bolt-web");
  await expect(rowsOf(page, "Callers")).toHaveText(["press4,000"]);
  await rowsOf(page, "Callers").getByRole("link").click();
  await expect(rowsOf(page, "Callers")).toHaveText([/^grind in mill.*40$/]);
  await showView(page, "Overview");
  await expect(page.getByRole("heading", { name: /shared library/ })).toBeVisible();

  await optimize(page);
  const { bytes } = await download(page, "Download");
  expect(bytes.equals(shell('"$CLI" optimize app.tar.gz profiles -o fast.tar.gz >&2; cat fast.tar.gz'))).toBe(true);
  expect(await runCommands(page)).toBe(expected);
});

test("part of a Debian package gives the CLI's bytes", async ({ page }) => {
  buildApplication();
  shell(`mkdir app/DEBIAN; (cd app; md5sum bin/* lib/* >DEBIAN/md5sums)
    printf 'Package: mill\\nVersion: 1\\nArchitecture: amd64\\nMaintainer: none\\nDescription: a test\\n' >app/DEBIAN/control
    dpkg-deb -Zxz -b app mill_1_amd64.deb; "$CLI" instrument mill_1_amd64.deb --skip-module mill -o cli.deb`);
  await drop(page, path("mill_1_amd64.deb"));
  await showView(page, "Instrument");
  await page.getByRole("checkbox", { name: "bin/mill" }).uncheck();
  await instrument(page);
  expect((await download(page, "Download")).bytes.equals(readFileSync(path("cli.deb")))).toBe(true);
});

test("a folder comes back as a tar that runs, and its traces form one timeline", async ({ page }) => {
  buildApplication();
  shell('"$CLI" instrument app --mode trace -o cli');
  await drop(page, path("app"));
  await showView(page, "Instrument");
  await choose(page, "Trace");
  await instrument(page);
  await download(page, "Download");
  expect(await runCommands(page)).toBe(shell("app/bin/mill").toString());
  shell("diff -r cli instrumented/app");

  await drop(page, path("profiles"));
  await expect(figure(page, "Modules")).toHaveText("2");
  await expect(page.getByRole("heading", { name: "Timeline" })).toBeVisible();
  await choose(page, "Export");
  const folded = (await download(page, "Folded stacks")).bytes.toString();
  expect(folded).toContain("mill`grind;libpress.so.1`press;libpress.so.1`squeeze ");
  expect(folded).toBe(shell('"$CLI" report app profiles --format folded').toString());
});
