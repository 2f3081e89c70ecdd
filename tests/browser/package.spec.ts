// The npm package, installed outside the checkout and used from Node.js as its README says.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "@playwright/test";
import { run } from "./support/page";
import { CLI, ROOT } from "./support/paths";

test("the README's example passes the type checker, runs, and gives the CLI's bytes", () => {
  test.setTimeout(600_000);
  const archive = run(join(ROOT, "scripts/build-package"), "--quick").trim();
  const folder = mkdtempSync(join(tmpdir(), "bolt-web-package-"));
  const inFolder = (program: string, ...args: string[]) =>
    execFileSync(program, args, { cwd: folder, encoding: "utf8" });
  try {
    writeFileSync(join(folder, "package.json"), '{"type": "module"}');
    inFolder("npm", "install", "--offline", archive);

    const example = /```ts\n(.*?)```/s.exec(readFileSync(join(folder, "node_modules/bolt-web/README.md"), "utf8"))?.[1];
    const misuse = '// @ts-expect-error\nexport const wrong = () => instrument(new Bytes(program), { mode: "all" });\n';
    writeFileSync(join(folder, "example.ts"), `${example ?? ""}\n${misuse}`);
    const nodeTypes = ["--typeRoots", join(ROOT, "node_modules/@types"), "--types", "node"];
    inFolder(join(ROOT, "node_modules/.bin/tsc"), "--strict", "--module", "nodenext", ...nodeTypes, "example.ts");

    const relative = run("readelf", "-rW", "/usr/bin/ls").split("R_X86_64_RELATIVE").length - 1;
    expect(inFolder("node", "example.js")).toBe(`x86-64, ${relative} relative relocations\n`);
    inFolder(CLI, "instrument", "/usr/bin/ls", "-o", "by-cli");
    inFolder("cmp", "by-cli", "ls.instrumented");
  } finally {
    rmSync(folder, { recursive: true });
  }
});
