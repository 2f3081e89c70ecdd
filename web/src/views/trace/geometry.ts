// Where things lie in a chart: time runs across, and tracks run down, each a heading and then a row for each depth.

import type { ChartTier, ChartTrack } from "#core";

export const ROW_HEIGHT = 18;
/** The ruler covers the first row's worth of pixels, and does not scroll. */
export const RULER_HEIGHT = 22;
const SHORTEST_WINDOW_NS = 20;

export interface Stretch {
  start: number;
  end: number;
}

export function extentOf(tracks: readonly ChartTrack[]): Stretch {
  return { start: 0, end: tracks.reduce((end, track) => Math.max(end, track.end), SHORTEST_WINDOW_NS) };
}

/** What to show first: everything, unless pauses between runs would leave each a mere sliver, and then the first run. */
export function openingView(tracks: readonly ChartTrack[]): Stretch {
  const [extent, runs] = [extentOf(tracks), [] as Stretch[]];
  for (const { start, end } of tracks.toSorted((one, other) => one.start - other.start)) {
    const last = runs.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else runs.push({ start, end });
  }
  const busy = runs.reduce((sum, { start, end }) => sum + end - start, 0);
  return runs[0] && busy < extent.end / 10 ? confine(around(runs[0]), extent) : extent;
}

/** The nearest stretch that lies within `extent` and is not too short to draw. */
export function confine({ start, end }: Stretch, extent: Stretch): Stretch {
  const length = Math.min(Math.max(end - start, SHORTEST_WINDOW_NS), extent.end - extent.start);
  const first = Math.min(Math.max((start + end - length) / 2, extent.start), extent.end - length);
  return { start: first, end: first + length };
}

/** Keeps the time at `anchor`, a fraction of the width, where it is. */
export function zoomed({ start, end }: Stretch, factor: number, anchor = 0.5): Stretch {
  const length = Math.max((end - start) / factor, SHORTEST_WINDOW_NS);
  const first = start + (end - start - length) * anchor;
  return { start: first, end: first + length };
}

export function shifted({ start, end }: Stretch, widths: number): Stretch {
  return { start: start + (end - start) * widths, end: end + (end - start) * widths };
}

/** A little more than `stretch`. */
export function around(stretch: Stretch): Stretch {
  return zoomed(stretch, 0.9);
}

export interface Row {
  index: number;
  track: number;
  /** Undefined for the track's heading. */
  depth?: number;
}

export class Rows {
  readonly count: number = 0;
  /** The row of each track's heading. */
  readonly #headings: number[] = [];

  constructor(tracks: readonly ChartTrack[], folded: ReadonlySet<number>) {
    for (const [index, { depths }] of tracks.entries()) {
      this.#headings.push(this.count);
      this.count += 1 + (folded.has(index) ? 0 : depths);
    }
  }

  indexOf({ track, depth }: ChartTier): number {
    return (this.#headings[track] ?? 0) + 1 + depth;
  }

  /** The rows that show in `height` pixels below the ruler, once scrolled by `top`. */
  visible(top: number, height: number): Row[] {
    const [first, end] = [Math.floor(top / ROW_HEIGHT), Math.min(Math.ceil((top + height) / ROW_HEIGHT), this.count)];
    const rows: Row[] = [];
    let track = this.#headings.findLastIndex((heading) => heading <= first);
    for (let index = first; index < end; index++) {
      if (index === this.#headings[track + 1]) track++;
      const depth = index - (this.#headings[track] ?? 0) - 1;
      rows.push(depth < 0 ? { index, track } : { index, track, depth });
    }
    return rows;
  }
}
