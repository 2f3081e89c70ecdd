import { TriangleAlert } from "lucide-react";
import type { Footprint, OptimizeReport } from "#core";
import { DownloadButton } from "../components/DownloadButton";
import { Panel } from "../components/Panel";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { formatCount, formatPercent, formatSize, plural, printable } from "../format";
import { HowToRun } from "../views/instrument/InstrumentResult";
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
  const program = useAnswer(original, "summary", []).data;
  const left = summary.left_hot_functions;
  return (
    <div className="stack grow scrolls optimize-result">
      <Panel title="Result">
        <div className="stack padded">
          {[summary.no_gain ?? [], totals.warnings].flat().map((warning) => (
            <p key={warning} className="callout warning">
              <TriangleAlert size={16} />
              {printable(warning)}
            </p>
          ))}
          <div className="halves">
            <div className="stack">
              <Comparison before={summary.before} after={summary.after} />
              <p className="muted">
                {plural(totals.moved_functions, "function")} moved, and {plural(summary.retargeted_calls, "call")} to
                them retargeted. {left > 0 && `${formatCount(left)} more ran, but must stay.`}
              </p>
            </div>
            <div className="stack">
              <div className="row">
                <DownloadButton primary name={output.name} contents={() => output}>
                  Download
                </DownloadButton>
                <span className="muted clipped">
                  {output.name}, {formatSize(output.size)}
                </span>
              </div>
              {program && <HowToRun program={program} originalName={original.name} name={output.name} />}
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
