import type { InstrumentSummary, RewrittenFunction } from "#core";
import { Figures } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { Warnings } from "../../components/Warnings";
import { takeFiles } from "../../drops";
import { formatCount, formatPercent, formatSize } from "../../format";
import { linkTo, selection } from "../../router";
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

const SKIPPED_COLUMNS: Column<RewrittenFunction>[] = [
  {
    title: "Skipped function",
    width: "1fr",
    cell: ({ name, address }) => (
      <a href={linkTo("functions", { file: null, ...selection({ address }) })}>
        <Name>{name}</Name>
      </a>
    ),
  },
  { title: "Size", width: "8ch", align: "right", cell: ({ size }) => formatSize(size) },
  { title: "Why", width: "2fr", cell: ({ skipped }) => <Name>{skipped}</Name> },
];

export type Summary = InstrumentSummary & WithDebugFile;

export function InstrumentResult({ result, recipe }: ResultProps<Summary>) {
  const chosen = useChosenOutcome(result);
  const isTree = result.download.unpacked !== undefined;
  const describe = (summary: InstrumentSummary) => ({
    text: `${functionsText(summary)} functions`,
    warnings: summary.totals.warnings,
  });
  return (
    <>
      <Panel title="Result">
        <div className="stack padded instrument-result">
          <MadeWith result={result} recipe={recipe} />
          <Warnings warnings={result.download.warnings} />
          <ol className="steps">
            <li>
              <div className="stack">
                <OutputDownload kind="instrumented" result={result} recipe={recipe} />
                <DebugFileDownload debugFile={chosen?.summary?.debugFile} />
              </div>
            </li>
            <li>
              <HowToRun kind="instrumented" result={result} />
            </li>
            <li>
              <div className="row download">
                <FilePicker onPick={takeFiles} folder={isTree}>
                  {isTree ? "Choose the profiles" : "Choose the profile"}
                </FilePicker>
                <span className="muted">
                  {isTree
                    ? "or drop their folder here."
                    : "or drop it here: the .bwprof file beside the copy, or in ~/.local/state/bolt-web if that folder cannot be written."}
                </span>
              </div>
            </li>
          </ol>
        </div>
      </Panel>
      <Outcomes result={result} view="instrument" describe={describe} />
      {chosen?.summary && <Details name={chosen.row.name} summary={chosen.summary} />}
    </>
  );
}

/** As in a report, a `.cold` part is not counted as a function. */
function functionsText({ totals, cold_parts: [movedParts, skippedParts] }: InstrumentSummary): string {
  const moved = totals.moved_functions - movedParts;
  return `${formatCount(moved)} of ${formatCount(moved + totals.skipped_functions - skippedParts)}`;
}

function Details({ name, summary }: { name: string; summary: InstrumentSummary }) {
  const { moved_bytes, skipped_bytes, warnings } = summary.totals;
  const [movedParts, skippedParts] = summary.cold_parts;
  const hasSkipped = summary.skipped.length > 0;
  const parts = movedParts + skippedParts;
  return (
    <Panel
      title={<Name>{name}</Name>}
      tools={<BeforeAndAfter kind="instrumented" />}
      className={hasSkipped ? "grow" : ""}
    >
      <div className="stack padded">
        <Figures
          figures={{
            Functions: functionsText(summary),
            ...(parts > 0 && { "Their .cold parts": `${formatCount(movedParts)} of ${formatCount(parts)}` }),
            "Of their bytes": formatPercent(moved_bytes / Math.max(moved_bytes + skipped_bytes, 1)),
            Counters: summary.counters,
            "Fini hook": summary.fini_hook,
          }}
        />
        <Warnings warnings={warnings} />
        {!hasSkipped && <p className="muted">None was skipped: every function is counted.</p>}
      </div>
      {hasSkipped && <VirtualTable label="Skipped functions" rows={summary.skipped} columns={SKIPPED_COLUMNS} />}
    </Panel>
  );
}
