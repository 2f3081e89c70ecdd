// Packs the page's script, and every file that it imports with `?packed`, into index.html as one xz stream, which is over
// a quarter smaller than a server's gzip would make them. `src/loader/main.ts` undoes it.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build, type Plugin, type Rolldown } from "vite";
import { joinStreams, splitStreams } from "../src/loader/wasmStreams.ts";
import { withContentSecurityPolicy } from "./contentSecurityPolicy.ts";

const SUFFIX = "?packed";
export const LICENSES = "third-party-licenses.md";

/** It must come after the plugin that puts the script into index.html. */
export function packedPage(preset: string): Plugin {
  const imported = new Set<string>();
  return {
    name: "packed-page",
    enforce: "post",
    load: {
      order: "pre",
      handler(id) {
        if (!id.endsWith(SUFFIX)) return null;
        const path = id.slice(0, -SUFFIX.length);
        this.addWatchFile(path);
        if (this.environment.mode === "dev")
          return `export default Uint8Array.from(atob("${readFileSync(path, "base64")}"), (byte) => byte.charCodeAt(0));`;
        imported.add(path);
        return `export default packedFiles[${JSON.stringify(basename(path))}];`;
      },
    },
    generateBundle: {
      order: "post",
      async handler(_options, bundle) {
        const [page, licenses] = [asset(Object.values(bundle), "index.html"), asset(Object.values(bundle), LICENSES)];
        const [before = "", script = "", after = ""] = page.source.split(/<script[^>]*>(.*?)<\/script>/s);
        // From the last name to the first: wasm, then samples.
        const files = [...imported]
          .sort()
          .reverse()
          .map((path): File => [basename(path), readPackable(path)]);
        const loader = await buildLoader();
        const scripts = [
          `<script type="application/json" id="packed">${pack([...files, ["page.js", Buffer.from(script)]], preset)}</script>`,
          `<script type="module">${loader.script}</script>`,
        ];
        page.source = withContentSecurityPolicy(before, [loader.script, script]) + scripts.join("\n    ") + after;
        licenses.source += loader.licenses.slice(loader.licenses.indexOf("\n## "));
      },
    },
  };
}

type File = [name: string, contents: Uint8Array];

function readPackable(path: string): Uint8Array {
  const contents = readFileSync(path);
  if (!path.endsWith(".wasm")) return contents;
  const streams = splitStreams(contents);
  if (!contents.equals(joinStreams(streams))) throw new Error(`wasmStreams.ts does not give ${path} back`);
  return streams;
}

function pack(files: File[], preset: string): string {
  // The bytes have no alignment, hence pb=0. The decoder allocates a whole dictionary.
  const options = ["--threads=1", "--check=crc32", `--lzma2=preset=${preset},pb=0,lc=4,dict=2MiB`];
  const input = Buffer.concat(files.map(([, contents]) => contents));
  const xz = execFileSync("xz", options, { input, maxBuffer: Infinity }).toString("base64");
  return JSON.stringify({ sizes: files.map(([name, { length }]) => [name, length]), xz });
}

async function buildLoader(): Promise<{ script: string; licenses: string }> {
  const { output } = (await build({
    configFile: false,
    logLevel: "warn",
    build: {
      write: false,
      modulePreload: false,
      license: { fileName: LICENSES },
      rolldownOptions: { input: join(import.meta.dirname, "../src/loader/main.ts") },
    },
  })) as Rolldown.RolldownOutput;
  return { script: output[0].code, licenses: asset(output, LICENSES).source };
}

function asset(files: { fileName: string }[], name: string): { source: string } {
  const found = files.find(({ fileName }) => fileName === name);
  if (!found || !("source" in found)) throw new Error(`${name} was not built`);
  return found as { source: string };
}
