// From a profile to a faster program.

import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { download, drop, expect, expectAccessible, open, optimize, run, showView, test } from "./support/page";
import { CLI, samplePath } from "./support/paths";

function optimizedByCli(program: string, profile: string, ...options: string[]) {
  const output = test.info().outputPath(`${basename(program)}.optimized`);
  const figures = JSON.parse(run(CLI, "optimize", program, profile, "-o", output, "--json", ...options)) as Record<
    "before" | "after",
    { taken_branches: number }
  >;
  return { figures, bytes: readFileSync(output) };
}

test("a stock program is optimised to the CLI's bytes, with its figures and heat map", async ({ page }) => {
  const [program, args] = ["/usr/bin/ls", ["-lR", "/usr/include/linux"]];
  const [counted, profiles] = [test.info().outputPath("ls"), test.info().outputPath("profiles")];
  run(CLI, "instrument", program, "-o", counted);
  run("env", `BOLT_WEB_PROFILE_DIR=${profiles}`, counted, ...args);

  await open(page, program);
  await showView(page, "Optimize");
  await expect(page.getByRole("button", { name: "Optimize" })).toBeDisabled();
  await drop(page, run("find", profiles, "-name", "*.bwprof").trim());
  await optimize(page);

  const expected = optimizedByCli(program, profiles);
  const branches = page.getByRole("row", { name: "Taken branches" });
  for (const side of ["before", "after"] as const) {
    await expect(branches).toContainText(expected.figures[side].taken_branches.toLocaleString("en"));
  }
  for (const name of ["Before", "After: the new code"]) {
    await expect(page.getByRole("img", { name, exact: true }).locator("rect").first()).toBeVisible();
  }
  await expectAccessible(page);

  const { path, bytes } = await download(page, "Download");
  expect(bytes.equals(expected.bytes)).toBe(true);
  chmodSync(path, 0o755);
  expect(run(path, ...args)).toBe(run(program, ...args));
});

for (const cpu of ["x86_64", "aarch64", "riscv64"] as const) {
  test(`an .fdata file gives the CLI's bytes on ${cpu}`, async ({ page }) => {
    const [program, fdata] = [samplePath(cpu), test.info().outputPath("calculator.fdata")];
    run(CLI, "report", program, `${program}.bwprof`, "--format", "fdata", "-o", fdata);
    await open(page, program);
    await drop(page, fdata);
    await optimize(page);
    const { bytes } = await download(page, "Download");
    expect(bytes.equals(optimizedByCli(program, fdata).bytes)).toBe(true);
  });
}

test("a stripped program is optimised from an .fdata file and its debug file", async ({ page }) => {
  const [program, stripped] = [samplePath("x86_64"), test.info().outputPath("calculator")];
  const [fdata, debugFile] = [`${stripped}.fdata`, `${stripped}.debug`];
  run(CLI, "report", program, `${program}.bwprof`, "--format", "fdata", "-o", fdata);
  run("objcopy", "--only-keep-debug", program, debugFile);
  run("strip", program, "-o", stripped);
  await open(page, stripped);
  await drop(page, fdata);
  await expect(page.getByRole("button", { name: "Remove calculator.fdata" })).toBeVisible();
  await drop(page, debugFile);
  await expect(page.getByRole("button", { name: "Remove calculator.debug" })).toBeVisible();
  await optimize(page);
  const { bytes } = await download(page, "Download");
  expect(bytes.equals(optimizedByCli(stripped, fdata, "--debug-file", debugFile).bytes)).toBe(true);
  const expected = readFileSync(`${stripped}.optimized.debug`);
  expect((await download(page, "Save the debug file")).bytes.equals(expected)).toBe(true);
});

test("a bad line of an .fdata file is named, and a profile that promises nothing says so", async ({ page }) => {
  const [bad, thin] = [test.info().outputPath("bad.fdata"), test.info().outputPath("thin.fdata")];
  writeFileSync(bad, "no_lbr\n1 main 0 1\n1 main\n");
  writeFileSync(thin, "no_lbr\n1 main 0 1\n");
  await open(page, samplePath("x86_64"));
  await drop(page, bad, thin);
  await expect(page.getByRole("alert")).toContainText(/bad\.fdata: .*line 3/);
  await page.getByRole("button", { name: "Remove bad.fdata" }).click();
  await optimize(page);
  await expect(page.getByText("promises no gain")).toBeVisible();
});

test("the profile of an earlier build is offered, and gives the CLI's bytes", async ({ page }) => {
  const source = join(import.meta.dirname, "../suites/optimize/fixtures/releases.c");
  const [earlier, later] = [test.info().outputPath("scan-1"), test.info().outputPath("scan-2")];
  const [counted, profiles] = [test.info().outputPath("counted"), test.info().outputPath("profiles")];
  run("gcc", "-O2", "-s", "-DRELEASE=1", source, "-o", earlier);
  run("gcc", "-O2", "-s", "-DRELEASE=2", source, "-o", later);
  run(CLI, "instrument", earlier, "-o", counted);
  run("env", `BOLT_WEB_PROFILE_DIR=${profiles}`, counted, "5000");

  await open(page, earlier);
  await drop(page, run("find", profiles, "-name", "*.bwprof").trim());
  await open(page, later);
  await showView(page, "Optimize");
  await expect(page.getByRole("button", { name: "Optimize" })).toBeDisabled();
  await page.getByRole("checkbox", { name: "Use the profile of an earlier build: scan-1" }).check();
  await optimize(page);
  await expect(page.getByText("of the earlier build's profile was placed")).toBeVisible();
  const { bytes } = await download(page, "Download");
  expect(bytes.equals(optimizedByCli(later, profiles, "--profiled", earlier).bytes)).toBe(true);
});
