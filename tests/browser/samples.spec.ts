// From a recording by perf to its report and a faster program.

import { download, drop, expect, expectAccessible, open, optimize, showView, test } from "./support/page";
import { ROOT } from "./support/paths";
import { cells, choose, figure, path, row, shell } from "./support/profiles";

interface Report {
  samples: number;
  functions: { name: string; samples: number }[];
}

function record(options: string): void {
  shell(`cp "${ROOT}"/tests/suites/samples/fixtures/*.c .; gcc -O0 -g busy.c churn.c -o busy
    perf record -q -N --no-bpf-event -F 10000 -e cpu-clock -o perf.data ${options} ./busy 20`);
}

test("a program and its perf.data give the CLI's report and bytes, and a flame graph", async ({ page }) => {
  record("-g -z --buildid-mmap");
  const expected = JSON.parse(shell('"$CLI" report busy perf.data --format json').toString()) as Report;
  await drop(page, path("perf.data"), path("busy"));
  await expect(figure(page, "Samples")).toHaveText(expected.samples.toLocaleString("en"));
  const heavy = expected.functions.find(({ name }) => name === "heavy")?.samples.toLocaleString("en") ?? "";
  await expect(cells(page, "Sampled functions", "heavy").nth(1)).toHaveText(heavy);
  await row(page, "Sampled functions", "heavy").click();
  await expect(page.getByRole("grid", { name: "Disassembly with samples" })).toContainText("busy.c:");
  await expectAccessible(page);

  await choose(page, "Flame graph");
  const bar = (name: string) => page.getByRole("navigation", { name: "Flame graph" }).getByText(name, { exact: true });
  await expect(bar("heavy").first()).toBeVisible();
  await expectAccessible(page);
  await bar("churn").first().click();
  await expect(bar("heavy")).toHaveCount(0);
  await expect(bar("stir")).toBeVisible();

  await choose(page, "Export");
  const folded = await download(page, "Folded stacks");
  expect(folded.bytes.equals(shell('"$CLI" report busy perf.data --format folded'))).toBe(true);

  // What was dropped counts, whatever becomes of the file.
  const optimized = shell('"$CLI" optimize busy perf.data -o fast >&2; rm perf.data; cat fast');
  await showView(page, "Optimize");
  await optimize(page);
  expect((await download(page, "Download")).bytes.equals(optimized)).toBe(true);
  await expect(page.locator(".heat-legend")).toHaveText(/Estimated: cool\s+hot$/);
});

test("a recording of another build, or junk, is refused where the user is", async ({ page }) => {
  record("");
  shell("gcc -O1 busy.c churn.c -o busy; echo nonsense >junk.fdata; head -c 50 perf.data >short.data");
  await open(page, path("busy"));
  await drop(page, path("perf.data"), path("junk.fdata"), path("short.data"));
  await expect(page.getByText("this is a recording of another build of busy")).toBeVisible();
  await expect(page.getByText("this recording is damaged")).toBeVisible();
  await expect(page.getByRole("link", { name: "Overview" })).toHaveAttribute("aria-current", "page");
});
