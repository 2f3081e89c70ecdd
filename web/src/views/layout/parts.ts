import type { Layout, SectionRow, SegmentRow } from "#core";
import type { Extent } from "./axis";

/** Kinds of bytes, each with a colour of that name in the theme. */
export const KINDS = {
  code: "code",
  constants: "constants",
  data: "data",
  tables: "loader tables",
  unloaded: "not loaded",
};

/** A section or a loaded segment, where it is in the file and in memory. */
export interface Part {
  name: string;
  kind: keyof typeof KINDS;
  inFile?: Extent;
  inMemory?: Extent;
}

function part(name: string, kind: Part["kind"], row: SectionRow | SegmentRow): Part {
  const extent = (start: string | undefined, size: number) =>
    start && size > 0 ? { start: BigInt(start), size } : undefined;
  return { name, kind, inFile: extent(row.offset, row.file_size), inMemory: extent(row.address, row.memory_size) };
}

export function kindOfSection({ flags, type }: SectionRow): Part["kind"] {
  if (!flags.includes("A")) return "unloaded";
  if (flags.includes("X")) return "code";
  if (!/BITS|ARRAY|UNWIND/.test(type)) return "tables";
  return flags.includes("W") ? "data" : "constants";
}

export function kindOfSegment({ flags }: SegmentRow): Part["kind"] {
  return flags.includes("x") ? "code" : flags.includes("w") ? "data" : "constants";
}

export function loadsOf({ segments }: Layout): Part[] {
  return segments.filter(({ type }) => type === "LOAD").map((row) => part(row.flags, kindOfSegment(row), row));
}

/** The sections and any appended data. A file without section headers has its segments in their place. */
export function sectionsOf(layout: Layout): Part[] {
  const sections = layout.sections.map((row) => part(row.name, kindOfSection(row), row));
  const loads = loadsOf(layout).map((load) => ({ ...load, name: `LOAD ${load.name}` }));
  const appended = { start: BigInt(layout.image_end), size: layout.file_size - Number(layout.image_end) };
  return [
    ...(sections.length > 0 ? sections : loads),
    ...(appended.size > 0 ? [{ name: "appended data", kind: "unloaded" as const, inFile: appended }] : []),
  ];
}
