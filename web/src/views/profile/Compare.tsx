import type { CountChange, DifferenceRow, ProfileSummary } from "#core";
import { Choice } from "../../components/Choice";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { Report } from "../../engine/Workspace";
import { formatCount, formatPercent, plural } from "../../format";
import { linkWith, navigate, useOption, useRoute } from "../../router";
import { Count } from "./counts";
import { functionLink, FunctionName } from "./links";
import { ProfileFiles } from "./ProfileFiles";

const MEASURES = { instructions: "Instructions", calls: "Calls" };

export function Compare({ report, summary }: { report: Report; summary: ProfileSummary }) {
  const chosen = useOption("measure", MEASURES);
  const measure = summary.is_coverage ? "instructions" : summary.has_blocks ? chosen : "calls";
  const query = { text: useRoute().params.find ?? "", by_calls: measure === "calls" };
  if (typeof summary.baseline_runs !== "number") {
    return (
      <>
        <p className="callout">To see what changed between two profiles of this program, mark one as the baseline.</p>
        <ProfileFiles module={report.module} />
      </>
    );
  }
  const number = { width: "17ch", align: "right" } as const;
  const columns: Column<DifferenceRow>[] = [
    { title: "Function", width: "1fr", cell: (row) => <FunctionName {...row} /> },
    { title: "Baseline", ...number, cell: (row) => <Count count={row[measure].before} /> },
    { title: "Current", ...number, cell: (row) => <Count count={row[measure].after} /> },
    { title: "Change", ...number, cell: (row) => <Change of={row[measure]} /> },
    { title: "Relative", ...number, width: "11ch", cell: (row) => <Change of={row[measure]} relative /> },
  ];
  const title = (
    <>
      {summary.is_coverage ? "Changes in instructions covered" : "Changes"}{" "}
      <span className="muted">
        from {plural(summary.baseline_runs, "run")} of the baseline to {plural(summary.runs, "current run")}
      </span>
    </>
  );
  const tools = (
    <>
      {summary.has_blocks && !summary.is_coverage && (
        <Choice
          label="Measure"
          value={measure}
          options={MEASURES}
          onChange={(to) => navigate(linkWith({ measure: to }))}
        />
      )}
      <SearchBox label="Find a function" />
    </>
  );
  return (
    <Panel title={title} tools={tools} className="grow">
      <VirtualTable
        label="Changes"
        rows={{
          key: [report.id, "profiledDifferences", query],
          fetch: (start, count) => report.ask("profiledDifferences", query, start, count),
        }}
        columns={columns}
        onActivate={({ address }) => navigate(functionLink(address, "compare"))}
        empty="No count differs."
      />
    </Panel>
  );
}

function Change({ of: { before, change }, relative }: { of: CountChange; relative?: boolean }) {
  if (typeof change !== "number") return <span className="inexact">?</span>;
  if (change === 0) return <span className="muted">0</span>;
  const size = relative ? formatPercent(Math.abs(change) / before.value) : formatCount(Math.abs(change));
  const text = relative && before.value === 0 ? "new" : `${change > 0 ? "+" : "−"}${size}`;
  return <span className={change > 0 ? "more" : "fewer"}>{text}</span>;
}
