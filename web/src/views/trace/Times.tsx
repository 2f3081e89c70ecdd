import type { CSSProperties } from "react";
import type { TimedRow, TimeOrder, TimeQuery } from "#core";
import { FunctionName } from "../../components/FunctionName";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatPercent } from "../../format";
import { Count } from "../profile/counts";
import { linkTo, linkWith, navigate, useRoute } from "../../router";
import { formatTime } from "./time";

type TimeColumn = Column<TimedRow, TimeOrder>;

function columnsFor(traced: number, hasMissed: boolean): TimeColumn[] {
  const time = { width: "10ch", align: "right" } as const;
  const share = (title: string, sortKey: "self" | "total"): TimeColumn => ({
    title,
    sortKey,
    ...time,
    cell: ({ times }) => <TimeBar time={times[`${sortKey}_ns`]} whole={traced} />,
  });
  const percentile = (title: string, sortKey: TimeOrder, key: "p50" | "p90" | "p99" | "max"): TimeColumn => ({
    title,
    sortKey,
    ...time,
    cell: ({ times }) => (times.call_ns ? formatTime(times.call_ns[key]) : <span className="muted">–</span>),
  });
  const missed: TimeColumn = {
    title: "Not logged",
    width: "13ch",
    align: "right",
    cell: ({ times }) => formatCount(times.missed_entries),
  };
  return [
    { title: "Id", width: "7ch", align: "right", cell: ({ times }) => times.id },
    {
      title: "Function",
      sortKey: "name",
      width: "1fr",
      cell: ({ name, hint }) => <FunctionName name={name} hint={hint} />,
    },
    share("Self", "self"),
    share("Total", "total"),
    { title: "Calls", sortKey: "calls", width: "14ch", align: "right", cell: ({ calls }) => <Count count={calls} /> },
    ...(hasMissed ? [missed] : []),
    percentile("Median", "median", "p50"),
    percentile("90%", "p90", "p90"),
    percentile("99%", "p99", "p99"),
    percentile("Max", "max", "max"),
  ];
}

function TimeBar({ time, whole }: { time: number; whole: number }) {
  const share = time / Math.max(whole, 1);
  return (
    <div className="count-bar" style={{ "--share": share } as CSSProperties} title={formatPercent(share)}>
      {formatTime(time)}
    </div>
  );
}

export function Times({ report }: { report: Report }) {
  const { find = "", order, reversed } = useRoute().params;
  const summary = useAnswer(report, "traceSummary", []).data;
  const columns = columnsFor(summary?.traced_ns ?? 0, Boolean(summary?.missed_events));
  const column = columns.find(({ sortKey }) => sortKey && sortKey === order)?.sortKey ?? "self";
  const query: TimeQuery = { text: find, order: column, reversed: reversed !== undefined };

  async function showLongest({ times }: TimedRow): Promise<void> {
    const bar = await report.ask("longestBar", times.id);
    if (bar) navigate(linkTo("profile", { part: "timeline", track: bar.tier.track, bar: bar.span }));
  }

  const title = (
    <>
      Times <span className="muted">Double-click a function to see its longest call</span>
    </>
  );
  return (
    <Panel title={title} tools={<SearchBox label="Find a function" />} className="grow">
      <VirtualTable
        label="Times of functions"
        rows={{
          key: [report.id, "timedFunctions", query],
          fetch: (start, count) => report.ask("timedFunctions", query, start, count),
        }}
        columns={columns}
        onActivate={(row) => void showLongest(row)}
        sort={{ column, descending: (column === "name") === query.reversed }}
        onSort={(sort) => {
          const again = sort.column === column && !query.reversed;
          navigate(linkWith({ order: sort.column, reversed: again ? "yes" : null }));
        }}
      />
    </Panel>
  );
}
