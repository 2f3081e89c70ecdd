import { readFile } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import type { Plugin } from "vite";

const SUFFIX = "?gzip";

/** Makes `import packed from "./file?gzip"` give the file, gzipped and in base 64. `src/engine/unpack.ts` undoes it. */
export function gzipImports(level: number): Plugin {
  return {
    name: "gzip-imports",
    enforce: "pre",
    async load(id) {
      if (!id.endsWith(SUFFIX)) return null;
      const path = id.slice(0, -SUFFIX.length);
      this.addWatchFile(path);
      return `export default "${gzipSync(await readFile(path), { level }).toString("base64")}";`;
    },
  };
}
