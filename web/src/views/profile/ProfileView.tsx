import type { ReactNode } from "react";
import type { ModulesSummary, ProfileSummary } from "#core";
import { Choice } from "../../components/Choice";
import { Figures } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Loaded } from "../../components/Loaded";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { Warnings } from "../../components/Warnings";
import { takeFiles } from "../../drops";
import { useAnswer } from "../../engine/useAnswer";
import type { Report } from "../../engine/Workspace";
import { formatCount, plural } from "../../format";
import { linkTo, navigate, useOption, useRoute } from "../../router";
import { reportOn, useChosen, useSession } from "../../session";
import { UnusedRecordings } from "../files/FileList";
import { SamplesView } from "../samples/SamplesView";
import { FlameGraph, Timeline } from "../trace/ChartPanel";
import { Times } from "../trace/Times";
import { Compare } from "./Compare";
import { Count, coverageText } from "./counts";
import { Exports } from "./Exports";
import { Functions } from "./Functions";
import { Modules, totalOf } from "./Modules";
import { ProfileFiles } from "./ProfileFiles";
import { Treemap } from "./Treemap";
import "./profile.css";

const CHARTS = { timeline: "Timeline", flame: "Flame graph" };
const PARTS = { functions: "Functions", treemap: "Treemap", compare: "Compare", export: "Export", files: "Files" };
const PARTS_OF_ALL = { functions: "Functions", treemap: "Treemap", export: "Export", files: "Files" };

export function ProfileView() {
  const { modules, files } = useSession().inventory;
  const { row, module } = useChosen();
  const counted = modules.filter(({ is_counted }) => is_counted);
  const { scope, of } = useRoute().params;
  const isOfAll = scope === "all" && counted.length > 0;
  const isCounted = isOfAll || module?.is_counted === true;
  const showsSamples = module?.is_sampled && (!isCounted || of === "samples");
  const conflict = modules.find((it) => it.conflict)?.conflict;
  const hasFiles = files.some(({ usage, belongs_to }) => usage && belongs_to.includes(row?.module ?? ""));

  function content(): ReactNode {
    if (showsSamples) return <SamplesView />;
    if (conflict) return <ProfileFiles />;
    if (isOfAll) return <AllModules report={reportOn()} />;
    if (module?.is_counted) return <OneModule report={reportOn(module.identity)} hasPeers={counted.length > 1} />;
    return hasFiles ? <ProfileFiles module={module?.identity} /> : <Invitation others={counted.length} />;
  }
  return (
    <div className="stack grow">
      {conflict && <Problem error={conflict} />}
      <UnusedRecordings />
      {module?.is_sampled && isCounted && (
        <div className="row">
          <Choice
            label="Kind of report"
            value={showsSamples ? "samples" : "counts"}
            options={{ counts: "Counts", samples: "Samples" }}
            onChange={(to) => navigate(linkTo("profile", { of: to, scope }))}
          />
        </div>
      )}
      {content()}
    </div>
  );
}

function Invitation({ others }: { others: number }) {
  return (
    <Panel title="Profile" className="grow">
      <div className="placeholder stack invitation">
        <p>
          <a href={linkTo("instrument")}>Instrument</a> this program and run the download. Then drop the{" "}
          <code>.bwprof</code> files that it writes, or their folder, anywhere on this page. A <code>perf.data</code>{" "}
          from <code>perf record</code> will do too.
        </p>
        <FilePicker className="primary" onPick={takeFiles}>
          Choose profiles
        </FilePicker>
        {others > 0 && (
          <a href={linkTo("profile", { scope: "all" })}>See the report on {plural(others, "other module")}</a>
        )}
      </div>
    </Panel>
  );
}

function OneModule({ report, hasPeers }: { report: Report; hasPeers: boolean }) {
  return (
    <Loaded answer={useAnswer(report, "profileSummary", [])}>
      {(summary) => (
        <Parts
          parts={summary.has_trace ? { ...CHARTS, times: "Times", ...PARTS } : PARTS}
          figures={figuresOf(summary)}
          warnings={summary.warnings}
          scope={hasPeers ? "one" : undefined}
        >
          {{
            timeline: <Timeline report={report} />,
            flame: <FlameGraph report={report} />,
            times: <Times report={report} />,
            functions: <Functions report={report} summary={summary} />,
            treemap: <Treemap report={report} hasBlocks={summary.has_blocks} isCoverage={summary.is_coverage} />,
            compare: <Compare report={report} summary={summary} />,
            export: <Exports report={report} summaries={[summary]} />,
            files: <ProfileFiles module={report.module} />,
          }}
        </Parts>
      )}
    </Loaded>
  );
}

function AllModules({ report }: { report: Report }) {
  return (
    <Loaded answer={useAnswer(report, "modulesSummary", [])}>
      {(summary) => (
        <Parts
          parts={summary.has_timeline ? { ...CHARTS, ...PARTS_OF_ALL } : PARTS_OF_ALL}
          figures={figuresOfAll(summary)}
          warnings={summary.warnings}
          scope="all"
        >
          {{
            timeline: <Timeline report={report} />,
            flame: <FlameGraph report={report} />,
            functions: <Modules report={report} summary={summary} />,
            treemap: (
              <Treemap
                report={report}
                hasBlocks={summary.measure === "instructions"}
                isCoverage={summary.measure === "bytes"}
              />
            ),
            export: <Exports report={report} summaries={summary.shares.map((share) => share.summary)} />,
            files: <ProfileFiles />,
          }}
        </Parts>
      )}
    </Loaded>
  );
}

interface PartsProps {
  parts: Record<string, string>;
  figures: Record<string, ReactNode>;
  warnings: string[];
  /** Undefined if there is no other to choose. */
  scope?: "one" | "all";
  children: Record<string, ReactNode>;
}

function Parts({ parts, figures, warnings, scope, children }: PartsProps) {
  const part = useOption("part", parts);
  const show = (to: string, of = scope) =>
    navigate(linkTo("profile", { part: to === Object.keys(parts)[0] ? null : to, scope: of === "all" ? of : null }));
  return (
    <>
      <div className="panel profile-summary">
        <Figures figures={figures} />
        <div className="row profile-choices">
          {scope && (
            <Choice
              label="Report on"
              value={scope}
              options={{ all: "All modules", one: "This module" }}
              onChange={(of) => show(part, of)}
            />
          )}
          <Choice label="Profile views" value={part} options={parts} onChange={(to) => show(to)} />
        </div>
      </div>
      <Warnings warnings={warnings} />
      {children[part]}
    </>
  );
}

function withAside(count: number, aside: string | false): ReactNode {
  return (
    <>
      {formatCount(count)}
      {aside && <small className="muted"> {aside}</small>}
    </>
  );
}

function functionsRun(summaries: ProfileSummary[]): ReactNode {
  const [run = 0, all = 0, unknown = 0] = (["functions_run", "functions", "functions_unknown"] as const).map((what) =>
    summaries.reduce((sum, summary) => sum + summary[what], 0),
  );
  return withAside(run, `of ${formatCount(all)}${unknown ? `, ${formatCount(unknown)} unknown` : ""}`);
}

function figuresOf(summary: ProfileSummary): Record<string, ReactNode> {
  const { runs, finished } = summary;
  return {
    Runs: withAside(runs, finished < runs && `${formatCount(runs - finished)} unfinished`),
    "Functions run": functionsRun([summary]),
    ...(!summary.is_coverage && { Calls: <Count count={summary.calls} /> }),
    ...(summary.has_blocks && !summary.is_coverage && { Instructions: <Count count={summary.instructions} /> }),
    ...(summary.has_blocks && { "Code run": coverageText(summary) }),
    ...(!summary.has_names && { Names: <span className="muted">Drop its debug file</span> }),
  };
}

function figuresOfAll(summary: ModulesSummary): Record<string, ReactNode> {
  const { shares, uncounted, measure } = summary;
  return {
    Modules: withAside(shares.length, uncounted.length > 0 && `of ${formatCount(shares.length + uncounted.length)}`),
    "Functions run": functionsRun(shares.map((share) => share.summary)),
    ...(measure !== "bytes" && { Calls: <Count count={totalOf(summary, "calls")} /> }),
    ...(measure === "instructions" && { Instructions: <Count count={totalOf(summary, "instructions")} /> }),
  };
}
