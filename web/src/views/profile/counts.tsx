// How counts look. One that is unknown, or only a lower bound, never passes for an exact one.

import type { CSSProperties } from "react";
import type { Counted } from "#core";
import { formatCount, formatPercent } from "../../format";

function isUnknown({ value, exact }: Counted): boolean {
  return !exact && value === 0;
}

/** All that coverage mode tells. */
function isFlag({ value, exact }: Counted): boolean {
  return !exact && value === 1;
}

export function countText(count: Counted): string {
  if (isFlag(count)) return "ran";
  return isUnknown(count) ? "?" : `${count.exact ? "" : "≥ "}${formatCount(count.value)}`;
}

export function Count({ count }: { count: Counted }) {
  if (count.exact || isFlag(count))
    return <span className={count.value === 0 ? "muted" : undefined}>{countText(count)}</span>;
  return (
    <span className="inexact" title={isUnknown(count) ? "Not counted" : "Only part of it was counted"}>
      {countText(count)}
    </span>
  );
}

/** A count over a bar that shows its share of `whole`. */
export function CountBar({ count, whole }: { count: Counted; whole: number }) {
  const share = whole > 0 ? count.value / whole : 0;
  return (
    <div className="count-bar" style={{ "--share": share } as CSSProperties} title={formatPercent(share)}>
      <Count count={count} />
    </div>
  );
}

export interface Covered {
  bytes_run: number;
  bytes_not_run: number;
}

/** The share of the counted bytes that ran. */
export function coverageOf({ bytes_run, bytes_not_run }: Covered): number | undefined {
  return bytes_run + bytes_not_run > 0 ? bytes_run / (bytes_run + bytes_not_run) : undefined;
}

export function coverageText(covered: Covered): string {
  const coverage = coverageOf(covered);
  return coverage === undefined ? "?" : formatPercent(coverage);
}

/** The class and style that colour something by its count, on a scale of logarithms that ends at `most`. */
export function heat(count: Counted, most: number): { className: string; style?: CSSProperties } {
  if (count.value === 0) return { className: count.exact ? "heat-never" : "heat-unknown" };
  return { className: "heat", style: { "--heat": Math.log1p(count.value) / Math.log1p(most) } as CSSProperties };
}

export function highest(counted: readonly { count: Counted }[]): number {
  return counted.reduce((most, { count }) => Math.max(most, count.value), 1);
}

export function HeatCell({ count, most }: { count: Counted; most: number }) {
  return <div {...heat(count, most)}>{countText(count)}</div>;
}

/** The width of a column for counts of up to `most`, and of at least `least` characters. */
export function countWidth(most: number, least: number): string {
  return `${Math.max(formatCount(most).length + 3, least)}ch`;
}
