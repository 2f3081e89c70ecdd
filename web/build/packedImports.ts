import { execFileSync } from "node:child_process";
import type { Plugin } from "vite";

const SUFFIX = "?packed";

/**
 * Makes `import packed from "./file?packed"` give the file, compressed and in base 64; `src/engine/unpack.ts` undoes it.
 * Zstandard leaves the wasm a fifth smaller than the browser's own gzip would.
 */
export function packedImports(level: number): Plugin {
  return {
    name: "packed-imports",
    enforce: "pre",
    load(id) {
      if (!id.endsWith(SUFFIX)) return null;
      const path = id.slice(0, -SUFFIX.length);
      this.addWatchFile(path);
      const compressed = execFileSync("zstd", [`-${level}`, "--stdout", path], { maxBuffer: Infinity });
      return `export default "${compressed.toString("base64")}";`;
    },
  };
}
