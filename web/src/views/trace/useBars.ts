// The bars of the visible window. The chart redraws those it has at once, and the worker's answer sharpens them.

import { useEffect, useState } from "react";
import type { Chart, ChartBars, ChartLane, ChartQuery } from "#core";
import type { OpenFile } from "../../engine/OpenFile";
import { printable } from "../../format";
import type { Stretch } from "./geometry";

/** Calls that fit in this many pixels are drawn as one bar. */
const GRAIN_PIXELS = 3;
/** How much is fetched on each side, in widths, so that panning uncovers no blank. */
const MARGIN = 0.25;

export type Bar = ChartBars["lanes"][number][number];

export class Bars {
  readonly #lanes = new Map<string, Bar[]>();
  readonly names: ReadonlyMap<number, string>;

  constructor(lanes: ChartLane[] = [], reply: ChartBars = { lanes: [], names: [] }) {
    lanes.forEach(({ track, depth }, index) => this.#lanes.set(`${track} ${depth}`, reply.lanes[index] ?? []));
    this.names = new Map(reply.names.map(([id, name]) => [id, printable(name)]));
  }

  of(track: number, depth: number): readonly Bar[] {
    return this.#lanes.get(`${track} ${depth}`) ?? [];
  }
}

interface Answer {
  question?: string;
  bars: Bars;
  error?: Error;
}

/** One request is under way at a time, so windows that the user has already left are never asked for. */
export function useBars(file: OpenFile, chart: Chart, lanes: ChartLane[], { start, end }: Stretch, width: number) {
  const [answer, setAnswer] = useState<Answer>({ bars: new Bars() });
  const [sent, setSent] = useState<string>();
  const margin = (end - start) * MARGIN;
  const query: ChartQuery = {
    lanes,
    start: Math.max(Math.floor(start - margin), 0),
    end: Math.ceil(end + margin),
    grain: Math.floor(((end - start) * GRAIN_PIXELS) / Math.max(width, 1)),
  };
  const wanted = JSON.stringify([chart, query]);
  if (sent === answer.question && sent !== wanted) setSent(wanted);

  useEffect(() => {
    if (!sent) return;
    const [chart, query] = JSON.parse(sent) as [Chart, ChartQuery];
    file.ask("chartBars", chart, query).then(
      (reply) => setAnswer({ question: sent, bars: new Bars(query.lanes, reply) }),
      (error: unknown) => setAnswer({ question: sent, bars: new Bars(), error: error as Error }),
    );
  }, [file, sent]);
  return { ...answer, isCurrent: answer.question === wanted };
}
