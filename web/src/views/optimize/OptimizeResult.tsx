import type { Footprint, OptimizeReport } from "#core";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { Warnings } from "../../components/Warnings";
import { formatCount, formatPercent, plural } from "../../format";
import { DebugFileDownload, type WithDebugFile } from "../rewrite/DebugFileDownload";
import { HowToRun } from "../rewrite/HowToRun";
import {
  BeforeAndAfter,
  MadeWith,
  Outcomes,
  OutputDownload,
  type ResultProps,
  useChosenOutcome,
} from "../rewrite/output";
import { HeatMapPicture } from "./HeatMapPicture";

export type Report = OptimizeReport & WithDebugFile;

const FIGURES: [keyof Footprint, string][] = [
  ["taken_branches", "Taken branches"],
  ["cache_lines", "Cache lines that ran"],
  ["pages", "Pages that ran"],
];

export function OptimizeResult({ result, recipe }: ResultProps<Report>) {
  const chosen = useChosenOutcome(result);
  const describe = (report: OptimizeReport) => ({
    text: `${plural(report.totals.moved_functions, "function")} moved`,
    warnings: warningsOf(report),
  });
  return (
    <>
      <Panel title="Result">
        <div className="stack padded">
          <MadeWith result={result} recipe={recipe} />
          <Warnings warnings={result.download.warnings} />
          <OutputDownload kind="optimized" result={result} recipe={recipe} />
          <HowToRun kind="optimized" result={result} />
        </div>
      </Panel>
      <Outcomes result={result} view="optimize" describe={describe} />
      {chosen?.summary && <Details name={chosen.row.name} report={chosen.summary} />}
    </>
  );
}

const isCounted = (footprint: Footprint) => typeof footprint.taken_branches === "number";

function warningsOf({ summary, totals }: OptimizeReport): string[] {
  return [summary.no_gain ?? [], totals.warnings].flat();
}

function Details({ name, report }: { name: string; report: Report }) {
  const { totals, summary, heat_map, debugFile } = report;
  const left = summary.left_hot_functions;
  return (
    <>
      <Panel title={<Name>{name}</Name>} tools={<BeforeAndAfter kind="optimized" />}>
        <div className="stack padded">
          <Warnings warnings={warningsOf(report)} />
          <Comparison before={summary.before} after={summary.after} />
          <p className="muted">
            {plural(totals.moved_functions, "function")} moved, and {plural(summary.retargeted_calls, "call")} to them
            retargeted. {left > 0 && `${formatCount(left)} more ran, but must stay.`}
          </p>
          {summary.placed && (
            <p className="muted">
              {formatPercent(summary.placed.share)} of the earlier build&apos;s profile was placed, and{" "}
              {formatCount(summary.placed.found_functions)} of its {plural(summary.placed.functions, "function")} that
              ran.
            </p>
          )}
          <DebugFileDownload debugFile={debugFile} />
        </div>
      </Panel>
      <HeatMapPicture map={heat_map} isCounted={isCounted(summary.before)} />
    </>
  );
}

function Comparison({ before, after }: { before: Footprint; after: Footprint }) {
  return (
    <table className="comparison" aria-label="Before and after">
      <thead>
        <tr>
          <th scope="col">In the profiled runs{!isCounted(before) && ", by estimate"}</th>
          <th scope="col">Before</th>
          <th scope="col">After</th>
          <th scope="col">Change</th>
        </tr>
      </thead>
      <tbody>
        {FIGURES.map(([key, title]) => (
          <tr key={key}>
            <th scope="row">{title}</th>
            <td>{formatCount(before[key])}</td>
            <td>{formatCount(after[key])}</td>
            <Change before={before[key] ?? 0} after={after[key] ?? 0} />
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Change({ before, after }: { before: number; after: number }) {
  if (before === 0) return <td />;
  const change = formatPercent(Math.abs(after - before) / before);
  return after < before ? <td className="better">−{change}</td> : <td>+{change}</td>;
}
