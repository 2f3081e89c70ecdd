import type { FunctionOrder, FunctionQuery, FunctionRow, FunctionSet, ProfileSummary } from "#core";
import { FunctionName } from "../../components/FunctionName";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { formatSize } from "../../format";
import { linkWith, navigate, selection, useOption, useRoute } from "../../router";
import { CountBar, countWidth, coverageOf, coverageText } from "./counts";
import { FunctionDetail } from "./FunctionDetail";

const SETS: Record<FunctionSet, string> = { all: "All", run: "Ran", "not-run": "Never ran", unknown: "Not counted" };
const ASCENDING: FunctionOrder[] = ["name", "address"];

function columnsFor(summary: ProfileSummary): (Column<FunctionRow, FunctionOrder> & { sortKey: FunctionOrder })[] {
  return [
    {
      title: "Function",
      sortKey: "name",
      width: "1fr",
      cell: ({ name, hint }) => <FunctionName name={name} hint={hint} />,
    },
    {
      title: "Instructions",
      sortKey: "instructions",
      width: countWidth(summary.instructions.value, 14),
      align: "right",
      cell: (row) => <CountBar count={row.instructions} whole={summary.instructions.value} />,
    },
    {
      title: "Calls",
      sortKey: "calls",
      width: countWidth(summary.calls.value, 8),
      align: "right",
      cell: (row) => <CountBar count={row.calls} whole={summary.calls.value} />,
    },
    {
      title: "Code run",
      sortKey: "coverage",
      width: "11ch",
      align: "right",
      cell: (row) => (coverageOf(row) === undefined ? <span className="inexact">?</span> : coverageText(row)),
    },
    { title: "Size", sortKey: "size", width: "9ch", align: "right", cell: ({ size }) => formatSize(size) },
    { title: "Address", sortKey: "address", width: "12ch", align: "right", cell: ({ address }) => address },
  ];
}

export function Functions({ report, summary }: { report: Report; summary: ProfileSummary }) {
  const { at, find = "", order, reversed } = useRoute().params;
  const set = useOption("set", SETS);
  const needsBlocks: FunctionOrder[] = ["instructions", "coverage"];
  const hidden: FunctionOrder[] = summary.is_coverage
    ? ["instructions", "calls"]
    : summary.has_blocks
      ? []
      : needsBlocks;
  const columns = columnsFor(summary).filter(({ sortKey }) => !hidden.includes(sortKey));
  const column = columns.find(({ sortKey }) => sortKey === order)?.sortKey ?? columns[1]?.sortKey ?? "calls";
  const query: FunctionQuery = { text: find, set, order: column, reversed: reversed !== undefined };
  const selected = useAnswer(report, "profiledFunction", at ? [at] : undefined).data;
  const position = useAnswer(report, "profiledPosition", selected ? [query, selected.address] : undefined).data;

  const tools = (
    <>
      <select
        aria-label="Which functions"
        value={set}
        onChange={({ target }) => navigate(linkWith({ set: target.value }))}
      >
        {Object.entries(SETS).map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
      <SearchBox label="Find a function" />
    </>
  );
  return (
    <div className="columns grow">
      <Panel title="Functions" tools={tools} className="grow profiled-functions">
        <VirtualTable
          label="Hottest functions"
          rows={{
            key: [report.id, "profiledFunctions", query],
            fetch: (start, count) => report.ask("profiledFunctions", query, start, count),
          }}
          columns={selected ? columns.slice(0, summary.has_blocks ? 3 : 2) : columns}
          selectedIndex={position}
          onSelect={({ address }, { stepping }) => navigate(linkWith(selection({ address })), { replace: stepping })}
          sort={{ column, descending: ASCENDING.includes(column) === query.reversed }}
          onSort={(sort) => {
            const again = sort.column === column && !query.reversed;
            navigate(linkWith({ order: sort.column, reversed: again ? "yes" : null }));
          }}
        />
      </Panel>
      {selected && <FunctionDetail report={report} row={selected} summary={summary} />}
    </div>
  );
}
