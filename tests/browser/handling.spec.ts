// History, keys, and names and addresses that are long.

import type { Page } from "@playwright/test";
import { expect, instrument, open, rowsOf, settled, showView, symbolAddress, test } from "./support/page";
import { samplePath } from "./support/paths";
import { path, shell } from "./support/profiles";

const SAMPLE = samplePath("x86_64");
const grid = (page: Page, name: string) => page.getByRole("grid", { name, exact: true });
const selectedRow = (page: Page, table: string) => rowsOf(page, table).and(page.locator("[aria-selected=true]"));
const dock = (page: Page) => page.getByRole("region", { name: "Selection" });

test("Back returns to the same row, scroll position and focus", async ({ page }) => {
  await open(page, "/usr/lib/x86_64-linux-gnu/libm.so.6");
  await showView(page, "Symbols");
  await settled(page);
  const table = grid(page, "Symbols");
  const scrollTop = () => table.evaluate((element) => element.scrollTop);
  await table.evaluate((element) => element.scrollTo(0, 9001));
  const row = table.locator('[aria-rowindex="385"]');
  for (const follow of [() => row.getByRole("link").first().click(), () => page.keyboard.press("Enter")]) {
    await follow();
    await expect(table).toHaveCount(0);
    await page.goBack();
    await expect(row).toHaveAttribute("aria-selected", "true");
    await expect.poll(scrollTop).toBe(9001);
    await expect(table).toBeFocused();
  }
  await page.keyboard.press("ArrowDown");
  await expect(selectedRow(page, "Symbols")).toHaveAttribute("aria-rowindex", "386");
});

test("Back shows an old address in its own file, never in the one opened since", async ({ page }) => {
  await open(page, SAMPLE);
  await showView(page, "Functions");
  await rowsOf(page, "Functions").getByText("factorial").click();
  await open(page, samplePath("aarch64"));
  await page.goBack();
  await expect(page).toHaveTitle(/x86_64/);
  await expect(dock(page)).toContainText(symbolAddress(SAMPLE, "factorial"));

  await page.goForward();
  await expect(page).toHaveTitle(/aarch64/);
  await showView(page, "Files");
  await page.getByRole("button", { name: "Remove calculator-x86_64" }).click();
  await expect(page.getByLabel("Chosen file")).toHaveCount(0);
  await page.goBack();
  await page.goBack();
  await expect(grid(page, "Functions")).toBeVisible();
  await expect(dock(page)).toContainText("Select anything");
});

test("a held arrow key stays within WebKit's limit on changes of the address", async ({ page }) => {
  await open(page, "/usr/lib/x86_64-linux-gnu/libm.so.6");
  await showView(page, "Functions");
  await settled(page);
  await page.evaluate(() => {
    const [times, replace] = [[] as number[], history.replaceState.bind(history)];
    history.replaceState = (...args) => {
      times.push(performance.now());
      if (performance.now() - (times.at(-21) ?? -Infinity) < 2000) console.error("More than ten changes a second");
      replace(...args);
    };
  });
  await grid(page, "Functions").press("Home");
  for (let step = 0; step < 120; step++) await page.keyboard.down("ArrowDown");
  await expect(selectedRow(page, "Functions")).toHaveAttribute("aria-rowindex", "122");
  await expect(async () => {
    const address = await dock(page).getByRole("definition").first().innerText();
    expect(page.url()).toContain(`at=${address}`);
  }).toPass();
});

test("a relocation selected in the original is not taken for another in the output", async ({ page }) => {
  await open(page, SAMPLE);
  await instrument(page);
  await showView(page, "Relocations");
  await page.getByRole("searchbox").fill("labs");
  await expect(rowsOf(page, "Relocations")).toHaveCount(1);
  await rowsOf(page, "Relocations").click();
  const explanation = page.getByRole("group", { name: "Selected relocation" });
  await expect(explanation).toContainText("labs");
  await page.getByRole("radio", { name: "Rewritten" }).click();
  await expect(page.getByRole("heading", { name: "New entry" })).toBeVisible();
  await page.goBack();
  await expect(explanation).toContainText("labs");
  await page.evaluate(() => (location.hash += "&file=rewritten"));
  await expect(page.getByRole("heading", { name: "New entry" })).toBeVisible();
});

test("keys do nothing behind a dialog", async ({ page }) => {
  await open(page, SAMPLE);
  await page.keyboard.press("?");
  await expect(page.getByRole("dialog")).toBeVisible();
  for (const key of ["3", "h", "g"]) await page.keyboard.press(key);
  await page.keyboard.press("Escape");
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await expect(page.getByRole("link", { name: "Overview" })).toHaveAttribute("aria-current", "page");
  await expect(grid(page, "Bytes")).toBeVisible();
});

test("a long C++ name keeps its function, and a 64-bit address all its digits", async ({ page }) => {
  shell(`cat >long.cpp <<'END'
template <class... T> struct Ledger { static int reconcile(Ledger *) { return 1; } };
using Wide = Ledger<unsigned long long, long double, unsigned short, const volatile char *>;
auto pointer = Ledger<Wide, Wide, Wide>::reconcile;
END
g++ -nostdlib -static -fno-pie -mcmodel=kernel -Wl,-Ttext-segment=0xffffffff81000000,-e0,--emit-relocs long.cpp -o kernel`);
  await open(page, path("kernel"));
  for (const view of ["Layout", "Relocations", "Symbols", "Functions"]) {
    await showView(page, view);
    const addresses = page.getByRole("gridcell").filter({ hasText: /^0xffffffff81/ });
    await expect(addresses.first()).toBeVisible();
    expect(await addresses.evaluateAll((cells) => cells.filter((it) => it.scrollWidth > it.clientWidth).length)).toBe(
      0,
    );
  }
  await expect(rowsOf(page, "Functions").getByText("::reconcile", { exact: true })).toBeInViewport({ ratio: 0.99 });
});

test("Symbols shows visibility, default versions, and ABS, COMMON and TLS", async ({ page }) => {
  shell(`echo 'int common; __thread int own = 1; __attribute__((visibility("hidden"))) int secret = 1;
    asm(".globl fixed; fixed = 7");' | gcc -fcommon -xc -c - -o kinds.o`);
  await open(page, path("kinds.o"));
  await showView(page, "Symbols");
  await expect(rowsOf(page, "Symbols")).toContainText([/^common.*COMMON/, /^own.*TLS.*\.tdata/, /^secret.*HIDDEN/]);
  await expect(rowsOf(page, "Symbols").filter({ hasText: "fixed" })).toContainText("ABS");
  await open(page, "/usr/lib/x86_64-linux-gnu/libm.so.6");
  await showView(page, "Symbols");
  await page.getByRole("searchbox").fill("lgammal@GLIBC_2.23");
  await expect(rowsOf(page, "Symbols")).toContainText(["lgammal@@GLIBC_2.23"]);
});

test("Start-up does not say that nothing runs of an object with constructors, or of a truncated file", async ({
  page,
}) => {
  shell(`gcc -c ${SAMPLE.replace(/-x86_64$/, ".c")} -o object.o; head -c 3000 ${SAMPLE} >truncated`);
  await open(page, path("object.o"));
  await showView(page, "Start-up");
  await expect(rowsOf(page, "Start-up")).toContainText(["allocate_sieve", "fill_sieve"]);
  await page.reload();
  await open(page, path("truncated"));
  await showView(page, "Start-up");
  await expect(page.getByText("damaged, so steps may be missing")).toBeVisible();
  await expect(page.getByText("Nothing runs")).toHaveCount(0);
});

test("a maps line with two readings asks, more lines settle it, and another file's is refused", async ({ page }) => {
  const lines = shell(`clang-19 -fuse-ld=lld "$FIXTURES/../../suites/workbench/fixtures/maps.c" -o program; ./program`)
    .toString()
    .split("\n");
  const own = lines.filter((line) => line.endsWith("/program"));
  const base = `0x${own[0]?.split("-")[0] ?? ""}`;
  await open(page, path("program"));
  await showView(page, "Layout");
  const [input, chosen] = [page.getByRole("searchbox"), page.getByText("Load base", { exact: true }).locator("..")];
  await input.fill(own[2] ?? "");
  await expect(page.getByRole("group", { name: "Load bases" }).getByRole("button")).toHaveCount(2);
  await expect(chosen).toHaveCount(0);
  await page.getByRole("button", { name: base }).click();
  await expect(chosen).toContainText(base);

  await page.getByRole("link", { name: "Forget" }).click();
  await input.fill(lines.slice(1).join("\n"));
  await expect(chosen).toContainText(base);
  await input.fill(lines.find((line) => line.includes("libc.so")) ?? "");
  await expect(page.getByRole("alert")).toContainText("libc.so.6, not this file");
});

test("a function has the id that its trace gives it", async ({ page }) => {
  shell(`cp ${SAMPLE} prog; "$CLI" instrument prog --mode trace --only fibonacci -o out
    BOLT_WEB_PROFILE_DIR=. ./out 'fibonacci(3)'; mv *.bwprof trace.bwprof`);
  await open(page, path("prog"));
  await page.locator("header input[type=file]").first().setInputFiles(path("trace.bwprof"));
  await page.getByRole("radio", { name: "Times" }).click();
  await expect(rowsOf(page, "Times of functions")).toContainText([/^1fibonacci/]);
  await showView(page, "Functions");
  await expect(rowsOf(page, "Functions").filter({ hasText: /^\d/ })).toHaveText([/^1fibonacci/]);
});
