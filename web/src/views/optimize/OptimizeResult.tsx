import type { Footprint, OptimizeReport } from "#core";
import { Panel } from "../../components/Panel";
import { Warnings } from "../../components/Warnings";
import type { OpenFile } from "../../engine/OpenFile";
import { formatCount, formatPercent, plural } from "../../format";
import { HowToRun, OutputDownload } from "../rewrite/output";
import { HeatMapPicture } from "./HeatMapPicture";

const FIGURES: [keyof Footprint, string][] = [
  ["taken_branches", "Taken branches"],
  ["cache_lines", "Cache lines that ran"],
  ["pages", "Pages that ran"],
];

interface Props {
  original: OpenFile;
  output: File;
  report: OptimizeReport;
}

export function OptimizeResult({ original, output, report: { totals, summary, heat_map } }: Props) {
  const left = summary.left_hot_functions;
  return (
    <div className="stack grow scrolls optimize-result">
      <Panel title="Result">
        <div className="stack padded">
          <Warnings warnings={[summary.no_gain ?? [], totals.warnings].flat()} />
          <div className="halves">
            <div className="stack">
              <Comparison before={summary.before} after={summary.after} />
              <p className="muted">
                {plural(totals.moved_functions, "function")} moved, and {plural(summary.retargeted_calls, "call")} to
                them retargeted. {left > 0 && `${formatCount(left)} more ran, but must stay.`}
              </p>
            </div>
            <div className="stack">
              <OutputDownload output={output} />
              <HowToRun original={original} output={output} />
            </div>
          </div>
        </div>
      </Panel>
      <HeatMapPicture map={heat_map} />
    </div>
  );
}

function Comparison({ before, after }: { before: Footprint; after: Footprint }) {
  return (
    <table className="comparison" aria-label="Before and after">
      <thead>
        <tr>
          <th scope="col">In the profiled runs</th>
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
