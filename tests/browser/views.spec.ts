// The workbench's views, against what binutils and LLVM say of the same files.

import { readFileSync } from "node:fs";
import { basename } from "node:path";
import type { Page } from "@playwright/test";
import { formatSize } from "../../web/src/format";
import {
  compile,
  download,
  drop,
  expect,
  instrument,
  open,
  rowsOf,
  run,
  showView,
  symbolAddress,
  test,
} from "./support/page";
import { ROOT, samplePath } from "./support/paths";

const SAMPLE = samplePath("x86_64");

const dock = (page: Page) => page.getByRole("region", { name: "Selection" });
const selectedRow = (page: Page, table: string) => rowsOf(page, table).and(page.locator("[aria-selected=true]"));

function section(file: string, name: string) {
  const line =
    run("readelf", "-SW", file)
      .split("\n")
      .find((text) => text.includes(` ${name} `)) ?? "";
  const [address = 0, offset = 0, size = 0] =
    line
      .split(name)[1]
      ?.trim()
      .split(/\s+/)
      .slice(1)
      .map((field) => parseInt(field, 16)) ?? [];
  return { address: `0x${address.toString(16)}`, offset: `0x${offset.toString(16)}`, size };
}

test("the overview says what the file is", async ({ page }) => {
  await open(page, samplePath("riscv64"));
  await expect(page.getByRole("heading", { name: "RISC-V position-independent executable" })).toBeVisible();
  const buildId = /Build ID: (\w+)/.exec(run("readelf", "-n", samplePath("riscv64")))?.[1] ?? "none";
  await expect(page.getByText(buildId)).toBeVisible();
  await expect(rowsOf(page, "Dynamic section").first()).toContainText("libc.so.6");
  await expect(page.getByText("Nothing here would upset")).toBeVisible();
});

test("a section picked on the map is selected in the table and in the bytes", async ({ page }) => {
  await open(page, SAMPLE);
  await showView(page, "Layout");
  await page.locator(".part").getByText(".interp", { exact: true }).first().click();
  await expect(selectedRow(page, "Sections")).toContainText(section(SAMPLE, ".interp").offset);
  await expect
    .poll(async () => (await dock(page).locator(".hex-bytes .marked").allInnerTexts()).join(""))
    .toBe(Buffer.from("/lib64/ld-linux-x86-64.so.2\0").toString("hex"));

  const box = page.locator(".part").filter({ hasText: ".plt.got" }).first().locator("rect");
  const height = async () => Number(await box.getAttribute("height"));
  const before = await height();
  await page.getByRole("button", { name: "Zoom in" }).click();
  await expect.poll(height).toBeGreaterThan(1.9 * before);
});

test("addresses, offsets and a maps line convert into each other", async ({ page }) => {
  const data = section(SAMPLE, ".data");
  expect(data.address).not.toBe(data.offset);
  await open(page, SAMPLE);
  await showView(page, "Layout");
  const input = page.getByRole("searchbox");
  const reading = (kind: string) => page.getByRole("table").getByRole("row", { name: new RegExp(`^${kind}`) });

  await input.fill(data.address);
  await expect(reading("address")).toContainText(data.offset);
  await input.fill(data.offset);
  await expect(reading("file offset")).toContainText(data.address);

  await input.fill("55d0c0a4f000-55d0c0a50000 r-xp 00001000 08:01 1234 /tmp/calculator-x86_64");
  await expect(page.getByText("Load base").locator("..")).toContainText("0x55d0c0a4e000");
  await input.fill((0x55d0c0a4e000n + BigInt(symbolAddress(SAMPLE, "fibonacci"))).toString(16));
  await expect(reading("run-time address")).toContainText("fibonacci");
});

test("start-up and shutdown are listed in running order, and a rewrite shows beside them", async ({ page }) => {
  await open(page, SAMPLE);
  await showView(page, "Start-up");
  await expect(rowsOf(page, "Start-up")).toContainText([
    "_start",
    "_init",
    "allocate_sieve",
    "fill_sieve",
    "frame_dummy",
  ]);
  await expect(rowsOf(page, "Shutdown")).toContainText(["say_goodbye", "__do_global_dtors_aux", "_fini"]);

  await instrument(page);
  await showView(page, "Start-up");
  await expect(rowsOf(page, "Shutdown after the rewrite")).toContainText(["our hook", "which calls_fini"]);
  await expect(rowsOf(page, "Shutdown before the rewrite").last()).not.toContainText("our hook");

  await showView(page, "Layout");
  await page.getByRole("button", { name: "Before and after" }).click();
  await expect(
    page
      .getByRole("img", { name: /^After/ })
      .locator(".part.new")
      .first(),
  ).toBeAttached();
  await expect(page.getByRole("img", { name: /^Before/ }).locator(".part.new")).toHaveCount(0);
});

test("the keyboard alone finds a symbol, and back and forward retrace the steps", async ({ page }) => {
  await open(page, SAMPLE);
  await page.keyboard.press("4");
  await expect(page.getByRole("searchbox")).toBeVisible();
  await page.keyboard.press("/");
  await page.keyboard.type("builtins");
  await expect(rowsOf(page, "Symbols")).toHaveCount(1);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  await expect(dock(page)).toContainText(symbolAddress(SAMPLE, "builtins"));
  await page.keyboard.press("Enter");
  await expect(selectedRow(page, "Sections")).toContainText(".data.rel.ro");

  await page.keyboard.press("g");
  await expect(page.getByRole("combobox")).toBeFocused();
  await page.keyboard.type("cursor");
  await page.keyboard.press("Enter");
  await expect(selectedRow(page, "Sections")).toContainText(".bss");

  await page.goBack();
  await expect(selectedRow(page, "Sections")).toContainText(".data.rel.ro");
  await page.goBack();
  await expect(page.getByRole("searchbox")).toHaveValue("builtins");
  await page.goForward();
  await expect(dock(page)).toContainText("builtins");
});

test("XRay's ids are llvm-xray's", async ({ page }) => {
  const object = compile(
    "xray.o",
    "clang-19",
    "-c",
    "-fxray-instrument",
    "-fxray-instruction-threshold=1",
    `${ROOT}/web/samples/calculator.c`,
  );
  const library = compile("xray.so", "ld.lld-19", "-pie", "--unresolved-symbols=ignore-all", "-e", "main", object);
  const [, id, name] =
    /id: (2),.*function-name: (\w+)/.exec(run("llvm-xray-19", "extract", "--symbolize", library)) ?? [];
  await open(page, library);
  await showView(page, "LLVM");
  await expect(rowsOf(page, "XRay sleds").filter({ hasText: name }).first().getByRole("gridcell").first()).toHaveText(
    id ?? "",
  );
});

test("an old call graph is shown, and upgraded to the form that LLVM reads", async ({ page }) => {
  await open(page, compile("old.o", "yaml2obj-19", `${ROOT}/tests/suites/workbench/fixtures/old_call_graph.yaml`));
  await showView(page, "LLVM");
  await expect(rowsOf(page, "Call-graph profile")).toHaveText(["db1,000", "bc500"]);
  await page.getByRole("button", { name: "Upgrade" }).click();
  const { path } = await download(page, "Edited file");
  expect(run("llvm-readobj-19", "--cg-profile", path)).toMatch(/From: d .*To: b .*Weight: 1000/s);
});

test("each member of an archive opens", async ({ page }) => {
  const members = ["x86_64", "aarch64"].map((cpu) =>
    compile(`${cpu}.o`, `${cpu}-linux-gnu-gcc`, "-c", `${ROOT}/web/samples/calculator.c`),
  );
  const archive = test.info().outputPath("both.a");
  run("ar", "rcS", archive, ...members);
  await drop(page, archive);
  await page.getByLabel("Chosen file").selectOption(`both.a/${basename(members[0] ?? "")}`);
  await expect(page.getByRole("heading", { name: /^x86-64 .*object/ })).toBeVisible();
  await page.getByLabel("Chosen file").selectOption(`both.a/${basename(members[1] ?? "")}`);
  await expect(page.getByRole("heading", { name: /^AArch64 .*object/ })).toBeVisible();
  await expect(page.getByText(`${readFileSync(members[1] ?? "").length.toLocaleString("en")} bytes`)).toBeVisible();
});

test("a size that rounds up to a thousand takes the next unit", () => {
  expect([0, 999, 999_499, 999_500].map(formatSize)).toEqual(["0 B", "999 B", "999 kB", "1 MB"]);
});
