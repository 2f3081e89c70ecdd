// The built site as a whole: where it runs, what it may reach, and what is inside it.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";
import { test as plainTest } from "@playwright/test";
import { expect, test } from "./support/page";
import { ROOT, SITE } from "./support/paths";

const html = () => readFileSync(join(SITE, "index.html"), "utf8");

test("works as a local file, offline", async ({ page }) => {
  await page.getByRole("button", { name: "x86-64" }).click();
  await expect(page.getByText("/lib64/ld-linux-x86-64.so.2")).toBeVisible();
});

plainTest("works from a static server, and can reach nothing, not even that server", async ({ page }) => {
  const requested: (string | undefined)[] = [];
  const server = createServer((request, response) => {
    requested.push(request.url);
    response.setHeader("Content-Type", "text/html").end(html());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    await page.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/some/folder/`);
    await page.getByRole("button", { name: "x86-64" }).click();
    await expect(page.getByText("/lib64/ld-linux-x86-64.so.2")).toBeVisible();

    const tryFetch = (url: string) => fetch(url).then(String, () => "refused");
    const target = new URL("/leak", page.url()).href;
    expect(await page.evaluate(tryFetch, target)).toBe("refused");
    expect(await page.workers()[0]?.evaluate(tryFetch, target)).toBe("refused");
    expect(requested).toEqual(["/some/folder/"]);
  } finally {
    server.closeAllConnections();
    server.close();
  }
});

plainTest("says why it cannot start without WebAssembly", async ({ page }) => {
  await page.addInitScript("delete globalThis.WebAssembly");
  await page.goto(pathToFileURL(join(SITE, "index.html")).href);
  await expect(page.getByText("bolt-web needs WebAssembly")).toBeVisible();
});

plainTest("is at most 1.5 MB gzipped", () => {
  const sizes = readdirSync(SITE).map((name) => gzipSync(readFileSync(join(SITE, name))).length);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(1_500_000);
});

plainTest("names no folder of the machine that built it", () => {
  const embedded = [...html().matchAll(/\/Td6WFoA[\w+/=]{100,}/g)].map(([packed]) =>
    execFileSync("xz", ["-d"], { input: Buffer.from(packed, "base64"), encoding: "latin1", maxBuffer: Infinity }),
  );
  expect(embedded.some((file) => file.startsWith("\0asm"))).toBe(true);
  for (const text of [html(), ...embedded]) {
    expect(text.includes(ROOT)).toBe(false);
    // /var/tmp is where the runtime may put a profile.
    expect(/(?<!\/var)\/(root|home|Users|tmp|work)\/[\w./-]+|\.cargo\/|\.cache\//.exec(text)?.[0]).toBeUndefined();
  }
});
