// The main job in WebKit, from a page opened by double click.

import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "@playwright/test";
import { PAGE_URL } from "./support/paths";
import { buildApplication, path, shell } from "./support/profiles";
import { withWebKit } from "./support/webkit";

/** WebDriver cannot answer the dialog that saves a download, so the file is taken from its link. */
const CATCH_DOWNLOADS = `
  const [blobs, create] = [new Map(), URL.createObjectURL];
  URL.createObjectURL = (blob) => { const url = create(blob); blobs.set(url, blob); return url; };
  HTMLAnchorElement.prototype.click = function () { window.saved = blobs.get(this.href); };`;
const READ_DOWNLOAD = "return window.saved.arrayBuffer().then((bytes) => [...new Uint8Array(bytes)])";

test("an archive goes through instrument, run, report and optimise in WebKit", async () => {
  buildApplication();
  shell("tar -czf app.tar.gz app");
  await withWebKit(async ({ send, onElement, evaluate }) => {
    const pick = (file: string) => onElement("//header//input[@type='file']", "value", { text: file });
    async function rewrite(view: string): Promise<Buffer> {
      await onElement(`//nav/a[.='${view}']`, "click");
      await onElement(`//button[.='${view}']`, "click");
      await onElement("//button[.='Download']", "click");
      return Buffer.from(await evaluate<number[]>(READ_DOWNLOAD));
    }
    await send("url", { url: PAGE_URL });
    await send("window/rect", { width: 1200, height: 900 });
    await pick(path("app.tar.gz"));
    await evaluate(CATCH_DOWNLOADS);

    writeFileSync(path("counted.tar.gz"), await rewrite("Instrument"));
    shell(`"$CLI" instrument app.tar.gz -o cli.tar.gz; cmp cli.tar.gz counted.tar.gz
      mkdir run; tar -xf counted.tar.gz -C run; BOLT_WEB_PROFILE_DIR="$PWD/profiles" run/app/bin/mill
      "$CLI" optimize app.tar.gz profiles -o fast.tar.gz`);

    await pick(shell('ls "$PWD"/profiles/*').toString().trim());
    await expect.poll(() => evaluate("return document.body.textContent")).toMatch(/squeeze[\d,]+4,000libpress.so.1/);
    expect((await rewrite("Optimize")).equals(readFileSync(path("fast.tar.gz")))).toBe(true);
  });
});
