import { TriangleAlert } from "lucide-react";
import type { InstrumentSummary, RewrittenFunction, Summary } from "#core";
import { Commands } from "../../components/Commands";
import { DownloadButton } from "../../components/DownloadButton";
import { Figures } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatPercent, formatSize, printable, safeFileName } from "../../format";
import { linkTo, selection } from "../../router";
import { takeFiles } from "../../session";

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
  const program = useAnswer(original, "summary", []).data;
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
              "Of the code": formatPercent(moved_bytes / Math.max(moved_bytes + skipped_bytes, 1)),
              Counters: summary.counters,
              "Fini hook": summary.fini_hook,
            }}
          />
          {warnings.map((warning) => (
            <p key={warning} className="callout warning">
              <TriangleAlert size={16} />
              {printable(warning)}
            </p>
          ))}
          <ol className="steps">
            <li>
              <div className="row">
                <DownloadButton primary name={output.name} contents={() => output}>
                  Download
                </DownloadButton>
                <span className="muted clipped">
                  {output.name}, {formatSize(output.size)}
                </span>
              </div>
            </li>
            <li>{program && <HowToRun program={program} originalName={original.name} name={output.name} />}</li>
            <li>
              <div className="row">
                <FilePicker onPick={takeFiles}>Choose the profile</FilePicker>
                <span className="muted">or drop it here: the .bwprof file in the folder you ran it in.</span>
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

export function HowToRun({ program, originalName, name }: { program: Summary; originalName: string; name: string }) {
  if (program.kind === "library") {
    const loadedAs = safeFileName(program.soname ?? originalName);
    return (
      <div className="field">
        <p>Give it the name that programs ask for, and put it first on their path.</p>
        <Commands
          lines={[
            "mkdir -p rewritten",
            `cp ${name} rewritten/${loadedAs}`,
            'LD_LIBRARY_PATH="$PWD/rewritten" YOUR-PROGRAM',
          ]}
        />
      </div>
    );
  }
  const findsLibrariesNearby = program.dynamic.some(({ meaning }) => /\$\{?ORIGIN/.test(meaning ?? ""));
  return (
    <div className="field">
      <p>
        Run it as you would the original. A download loses its execute bit.
        {findsLibrariesNearby && " First move it to the original's folder, from which it finds its libraries."}
      </p>
      <Commands lines={[`chmod +x ${name}`, `./${name}`]} />
    </div>
  );
}
