import type { Page } from "@playwright/test";
import { expect, instrument, open, rowsOf, run, showView, symbolAddress, test } from "./support/page";
import { samplePath } from "./support/paths";

const lines = (page: Page) => rowsOf(page, "Disassembly");

async function showFunction(page: Page, name: string): Promise<void> {
  await showView(page, "Functions");
  await page.getByRole("searchbox").fill(name);
  await rowsOf(page, "Functions").getByText(name, { exact: true }).click();
  await expect(page.getByRole("heading", { name, exact: true })).toBeVisible();
}

for (const cpu of ["x86_64", "aarch64", "riscv64"] as const) {
  test(`a listing on ${cpu} has objdump's instructions, and its calls are links`, async ({ page }) => {
    const sample = samplePath(cpu);
    await open(page, sample);
    await showFunction(page, "evaluate");
    const dump = run(`${cpu}-linux-gnu-objdump`, "--disassemble=evaluate", "--no-show-raw-insn", sample);
    const addresses = [...dump.matchAll(/^ +(\w+):\t/gm)].map(([, digits]) => `0x${digits ?? ""}`);
    await expect(page.getByRole("grid", { name: "Disassembly" })).toHaveAttribute(
      "aria-rowcount",
      `${addresses.length + 1}`,
    );
    await expect(lines(page)).toContainText(addresses.slice(0, 12));

    await lines(page).getByRole("link", { name: "parse_expression" }).click();
    await expect(page.getByRole("heading", { name: "parse_expression" })).toBeVisible();
    await expect(page.getByRole("region", { name: "Selection" })).toContainText(
      symbolAddress(sample, "parse_expression"),
    );
    await page.goBack();
    await expect(page.getByRole("heading", { name: "evaluate" })).toBeVisible();
  });
}

test("the keyboard follows a call and carries on in the callee", async ({ page }) => {
  await open(page, samplePath("x86_64"));
  await showFunction(page, "longest_collatz");
  await lines(page).filter({ hasText: "collatz_steps" }).getByRole("gridcell").first().click();
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "collatz_steps" })).toBeVisible();
  await expect(lines(page).first()).toHaveAttribute("aria-selected", "true");
  await page.keyboard.press("ArrowDown");
  await expect(page.getByRole("region", { name: "Selection" })).toContainText("collatz_steps+");
});

test("after a rewrite, a function stands beside its copy, with the probes marked", async ({ page }) => {
  await open(page, samplePath("x86_64"));
  await instrument(page);
  await showFunction(page, "collatz_steps");
  await expect(page.getByRole("columnheader", { name: "Rewritten" })).toBeVisible();
  await expect(page.locator(".listing .added").first()).toBeVisible();
  // Whatever is not a branch stands beside the very same instruction.
  const pairs = await lines(page).evaluateAll((rows) =>
    rows.map((row) => [...row.querySelectorAll(".instruction")].map(({ textContent }) => textContent)),
  );
  const plain = pairs.filter((pair) => pair.length === 2 && !pair[0]?.startsWith("j"));
  expect(plain.length).toBeGreaterThan(1);
  expect(plain.map(([original]) => original)).toEqual(plain.map(([, copy]) => copy));
});
