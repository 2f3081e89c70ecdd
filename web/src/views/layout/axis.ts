// The two axes of the layout map. A file's parts differ in size a millionfold and its addresses have vast gaps, so
// an axis is linear only between neighbouring boundaries, and each such stretch is given a length of its own.

import { scaleLinear } from "d3-scale";

export interface Extent {
  start: bigint;
  size: number;
}

export type Proportions = "readable" | "true";

export interface Axis {
  /** In bytes if the proportions are true, else in the pixels that it needs to be readable. */
  length: number;
  position: (value: bigint) => number;
}

/** A gap between extents counts for at most this many bytes. */
const LONGEST_GAP = 4096;

export function makeAxis(extents: Extent[], proportions: Proportions): Axis {
  const edges = extents
    .flatMap(({ start, size }) => [
      { at: start, opens: 1 },
      { at: start + BigInt(size), opens: -1 },
    ])
    .sort((left, right) => Number(left.at - right.at));
  const base = edges[0]?.at ?? 0n;
  const [domain, range] = [[0], [0]];
  let [previous, length, open] = [base, 0, 0];
  for (const { at, opens } of edges) {
    if (at > previous) {
      length += lengthOf(Number(at - previous), open === 0, proportions);
      domain.push(Number(at - base));
      range.push(length);
    }
    previous = at;
    open += opens;
  }
  const scale = scaleLinear(domain, range).clamp(true);
  return { length, position: (value) => (length > 0 ? scale(Number(value - base)) : 0) };
}

function lengthOf(bytes: number, isGap: boolean, proportions: Proportions): number {
  if (proportions === "true") return isGap ? Math.min(bytes, LONGEST_GAP) : bytes;
  return isGap ? Math.min(Math.log2(1 + bytes / 16), 6) : 13 + Math.log2(1 + bytes / 512) ** 1.3;
}
