import { take } from "./drops";

/** The samples' source, and each program with its profile, by path. `scripts/build-samples` makes them. */
const FILES = import.meta.glob<BlobPart>("../samples/calculator*", {
  query: "?packed",
  import: "default",
  eager: true,
});

export const SAMPLES = [
  { cpu: "x86-64", program: "calculator-x86_64" },
  { cpu: "AArch64", program: "calculator-aarch64" },
  { cpu: "RISC-V", program: "calculator-riscv64" },
];

export async function openSample({ program }: { program: string }): Promise<void> {
  const chosen = Object.entries(FILES).filter(([path]) => path.includes(program) || path.endsWith(".c"));
  const files = chosen.map(([path, contents]) => new File([contents], path.replace("../samples/", "")));
  await take(
    files.map((file) => ({ file, path: file.name, provenance: "example" })),
    "overview",
  );
}
