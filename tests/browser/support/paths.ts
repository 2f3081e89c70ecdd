import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

export const ROOT = resolve(import.meta.dirname, "../../..");

/** The committed page, or with `BOLT_WEB_SITE=target/site` the one from `scripts/build-site --quick`. */
export const SITE = resolve(ROOT, process.env.BOLT_WEB_SITE ?? "www-dist");
export const PAGE_URL = pathToFileURL(resolve(SITE, "index.html")).href;

export const CLI = resolve(ROOT, process.env.BOLT_WEB_CLI ?? "target/debug/bolt-web-cli");

export function samplePath(cpu: "x86_64" | "aarch64" | "riscv64"): string {
  return resolve(ROOT, `web/samples/calculator-${cpu}`);
}

export function findProgram(name: string): string {
  return execFileSync("which", [name], { encoding: "utf8" }).trim();
}
