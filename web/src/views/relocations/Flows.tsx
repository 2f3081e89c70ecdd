import { scaleSqrt } from "d3-scale";
import type { Layout, SectionFlow } from "#core";
import { ribbonPath } from "../../components/ribbon";
import { useSize } from "../../components/useSize";
import { formatCount, printable } from "../../format";
import { linkWith, type Params, useRoute } from "../../router";
import { kindOfSection } from "../layout/parts";

const ROW_HEIGHT = 15;
const LABEL_WIDTH = 102;
const LABEL_CHARACTERS = 14;

/** Which sections point into which: the busiest on each side, joined by ribbons. Each is a link that filters the table. */
export function Flows({ flows, layout }: { flows: SectionFlow[]; layout?: Layout }) {
  const [ref, { width, height }] = useSize();
  const { section, target } = useRoute().params;
  const most = Math.max(Math.floor((height - 8) / ROW_HEIGHT), 1);
  const [sources, targets] = [busiest(flows, "from", most), busiest(flows, "to", most)];
  const rowY = (names: string[], name: string) => 4 + ((names.indexOf(name) + 0.5) * (height - 8)) / names.length;
  const thickness = scaleSqrt([0, flows[0]?.count ?? 1], [0.5, ROW_HEIGHT - 3]);
  const kindOf = (name: string) => {
    const row = layout?.sections.find((candidate) => candidate.name === name);
    return row ? kindOfSection(row) : "unloaded";
  };
  const [left, right] = [LABEL_WIDTH, width - LABEL_WIDTH];

  const node = (names: string[], x: number, param: "section" | "target") => (name: string) => {
    const chosen = (param === "section" ? section : target) === name;
    const text = printable(name);
    return (
      <a
        key={name}
        href={filterLink({ [param]: chosen ? null : name })}
        className={`node ${kindOf(name)} ${chosen ? "chosen" : ""}`}
      >
        <title>{`${param === "section" ? "In" : "Into"} ${text}`}</title>
        <rect x={x - 2} y={rowY(names, name) - ROW_HEIGHT / 2 + 1} width={4} height={ROW_HEIGHT - 2} rx={1} />
        <text x={x === left ? x - 7 : x + 7} y={rowY(names, name)} textAnchor={x === left ? "end" : "start"}>
          {text.length > LABEL_CHARACTERS ? `${text.slice(0, LABEL_CHARACTERS - 1)}…` : text}
        </text>
      </a>
    );
  };
  return (
    <div ref={ref} className="picture flows">
      <svg width={width} height={height} role="group" aria-label="Which sections point into which">
        {flows
          .filter(({ from, to }) => sources.includes(from) && targets.includes(to))
          .map(({ from, to, count }) => {
            const end = (x: number, y: number) => ({
              x,
              top: y - thickness(count) / 2,
              bottom: y + thickness(count) / 2,
            });
            const faded = (section ?? from) !== from || (target ?? to) !== to;
            return (
              <a key={`${from}\0${to}`} href={filterLink({ section: from, target: to })} tabIndex={-1}>
                <title>{printable(`${from} → ${to}: ${formatCount(count)}`)}</title>
                <path
                  className={`ribbon ${kindOf(to)} ${faded ? "faded" : ""}`}
                  d={ribbonPath(end(left, rowY(sources, from)), end(right, rowY(targets, to)))}
                />
              </a>
            );
          })}
        {sources.map(node(sources, left, "section"))}
        {targets.map(node(targets, right, "target"))}
      </svg>
    </div>
  );
}

const filterLink = (filter: Params) => linkWith({ ...filter, entry: null });

export function busiest(flows: SectionFlow[], side: "from" | "to", most = Infinity): string[] {
  const totals = new Map<string, number>();
  for (const flow of flows) totals.set(flow[side], (totals.get(flow[side]) ?? 0) + flow.count);
  return [...totals]
    .sort(([, left], [, right]) => right - left)
    .slice(0, most)
    .map(([name]) => name);
}
