import { formatSize } from "../format";

/** Wasm32 has 4 GB in all, and no single allocation above 2 GB. A rewrite holds the input, its analysis and the output. */
const LIMITS = { open: 2_000_000_000, rewrite: 500_000_000, pack: 1_000_000_000 };

/** Refuses what would only run out of memory after a long wait. */
export function checkSize(what: string, size: number, job: keyof typeof LIMITS): void {
  if (size <= LIMITS[job]) return;
  throw new Error(
    `${what} is ${formatSize(size)}, and the page can ${job} up to ${formatSize(LIMITS[job])}. ` +
      "Use bolt-web-cli, which has no such limit.",
  );
}
