import type { InstrumentSummary, RewrittenFunction } from "#core";
import { Figures } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { Warnings } from "../../components/Warnings";
import type { OpenFile } from "../../engine/OpenFile";
import { formatCount, formatPercent, formatSize } from "../../format";
import { linkTo, selection } from "../../router";
import { takeFiles } from "../../session";
import { HowToRun, OutputDownload } from "../rewrite/output";

const SKIPPED_COLUMNS: Column<RewrittenFunction>[] = [
  {
    title: "Function",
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

interface Props {
  original: OpenFile;
  output: File;
  summary: InstrumentSummary;
}

export function InstrumentResult({ original, output, summary }: Props) {
  const { moved_functions, moved_bytes, skipped_functions, skipped_bytes, warnings } = summary.totals;
  const comparisons = (
    <>
      <span className="muted">Before and after:</span>
      <a href={linkTo("layout", { list: "compare" })}>layout</a>
      <a href={linkTo("startup")}>start-up</a>
      <a href={linkTo("functions")} className="spaced">
        code
      </a>
    </>
  );
  return (
    <div className="stack grow">
      <Panel title="Result" tools={comparisons}>
        <div className="stack padded instrument-result">
          <Figures
            figures={{
              Functions: `${formatCount(moved_functions)} of ${formatCount(moved_functions + skipped_functions)}`,
              "Of their bytes": formatPercent(moved_bytes / Math.max(moved_bytes + skipped_bytes, 1)),
              Counters: summary.counters,
              "Fini hook": summary.fini_hook,
            }}
          />
          <Warnings warnings={warnings} />
          <ol className="steps">
            <li>
              <OutputDownload output={output} />
            </li>
            <li>
              <HowToRun original={original} output={output} />
            </li>
            <li>
              <div className="row">
                <FilePicker onPick={takeFiles}>Choose the profile</FilePicker>
                <span className="muted">
                  or drop it here: the .bwprof file beside the copy, or in ~/.local/state/bolt-web if that folder cannot
                  be written.
                </span>
              </div>
            </li>
          </ol>
        </div>
      </Panel>
      <Panel title="Skipped functions" className="grow">
        <VirtualTable
          label="Skipped functions"
          rows={summary.skipped}
          columns={SKIPPED_COLUMNS}
          empty="None: every function is counted."
        />
      </Panel>
    </div>
  );
}
