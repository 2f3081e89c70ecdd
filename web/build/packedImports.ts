import { execFileSync } from "node:child_process";
import type { Plugin } from "vite";

const SUFFIX = "?packed";

/**
 * Makes `import packed from "./file?packed"` give the file, compressed and in base 64; `src/engine/unpack.ts` undoes it.
 * xz leaves the wasm over a quarter smaller than the browser's own gzip would.
 */
export function packedImports(preset: string): Plugin {
  return {
    name: "packed-imports",
    enforce: "pre",
    load(id) {
      if (!id.endsWith(SUFFIX)) return null;
      const path = id.slice(0, -SUFFIX.length);
      this.addWatchFile(path);
      // Wasm's bytes have no alignment, hence pb=0. The decoder allocates a whole dictionary.
      const options = [
        "--threads=1",
        "--check=crc32",
        `--lzma2=preset=${preset},pb=0,lc=4,dict=8MiB`,
        "--stdout",
        path,
      ];
      const compressed = execFileSync("xz", options, { maxBuffer: Infinity });
      return `export default "${compressed.toString("base64")}";`;
    },
  };
}
