// The bars of the visible window. The chart redraws those it has at once, and the worker's answer sharpens them.

import { useEffect, useState } from "react";
import type { Chart, ChartBars, ChartTier, ChartQuery } from "#core";
import type { Report } from "../../engine/Workspace";
import { printable } from "../../format";
import type { Stretch } from "./geometry";

/** Calls that fit in this many pixels are drawn as one bar. */
const GRAIN_PIXELS = 3;
/** How much is fetched on each side, in widths, so that panning uncovers no blank. */
const MARGIN = 0.25;

export type Bar = ChartBars["tiers"][number][number];

export class Bars {
  readonly #tiers = new Map<string, Bar[]>();
  readonly names: ReadonlyMap<number, string>;

  constructor(tiers: ChartTier[] = [], reply: ChartBars = { tiers: [], names: [] }) {
    tiers.forEach(({ track, depth }, index) => this.#tiers.set(`${track} ${depth}`, reply.tiers[index] ?? []));
    this.names = new Map(reply.names.map(([id, name]) => [id, printable(name)]));
  }

  of(track: number, depth: number): readonly Bar[] {
    return this.#tiers.get(`${track} ${depth}`) ?? [];
  }
}

interface Answer {
  question?: string;
  bars: Bars;
  error?: Error;
}

/** One request is under way at a time, so windows that the user has already left are never asked for. */
export function useBars(report: Report, chart: Chart, tiers: ChartTier[], { start, end }: Stretch, width: number) {
  const [answer, setAnswer] = useState<Answer>({ bars: new Bars() });
  const [sent, setSent] = useState<string>();
  const margin = (end - start) * MARGIN;
  const query: ChartQuery = {
    tiers,
    start: Math.max(Math.floor(start - margin), 0),
    end: Math.ceil(end + margin),
    grain: Math.floor(((end - start) * GRAIN_PIXELS) / Math.max(width, 1)),
  };
  const wanted = JSON.stringify([chart, query]);
  if (sent === answer.question && sent !== wanted) setSent(wanted);

  useEffect(() => {
    if (!sent) return;
    const [chart, query] = JSON.parse(sent) as [Chart, ChartQuery];
    report.ask("chartBars", chart, query).then(
      (reply) => setAnswer({ question: sent, bars: new Bars(query.tiers, reply) }),
      (error: unknown) => setAnswer({ question: sent, bars: new Bars(), error: error as Error }),
    );
  }, [report, sent]);
  return { ...answer, isCurrent: answer.question === wanted };
}
