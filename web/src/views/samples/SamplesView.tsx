// The report on samples, which covers all modules. It shares the Profile tab with the counts, and nothing else.

import type { ReactNode } from "react";
import type { SampledModule, SampleFormat, SampleSummary } from "#core";
import { Choice } from "../../components/Choice";
import { DownloadButton } from "../../components/DownloadButton";
import { Figures } from "../../components/Facts";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { Warnings } from "../../components/Warnings";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, printable } from "../../format";
import { linkWith, navigate, useOption, useRoute } from "../../router";
import { useSession } from "../../session";
import { ProfileFiles } from "../profile/ProfileFiles";
import { Flames } from "./Flames";
import { SampledFunctions } from "./SampledFunctions";
import { sampleColumns, type Samples } from "./samples";
import "./samples.css";

const PARTS = { modules: "Modules", export: "Export", files: "Files" };

const REMARKS: Record<SampledModule["kind"], string> = {
  module: "",
  absent: "Drop this file, as it ran, to see its functions",
  system: "",
  generated: "Code in no file, such as a JIT compiler's",
  unknown: "The recording does not say what was mapped there",
};

const EXPORTS: Record<SampleFormat, [title: string, suffix: string, purpose: string]> = {
  folded: ["Folded stacks", "folded", "For speedscope and flame graph tools"],
  pprof: ["pprof", "pb.gz", "For pprof and profile stores"],
  json: ["JSON", "json", "Every function, with its lines, addresses, callers and callees"],
};

export function SamplesView() {
  const { workspace } = useSession();
  const recorded = useAnswer(workspace, "sampleSummary", [undefined]).data?.events;
  const wanted = useRoute().params.event;
  const event = recorded?.slice(1).find(({ name }) => name === wanted)?.name;
  return (
    <Loaded answer={useAnswer(workspace, "sampleSummary", [event])}>
      {(summary) => <Parts samples={{ workspace, event, summary }} />}
    </Loaded>
  );
}

function Parts({ samples }: { samples: Samples }) {
  const { summary } = samples;
  const parts: Record<string, string> = {
    functions: "Functions",
    ...(summary.has_stacks && { flame: "Flame graph" }),
    ...PARTS,
  };
  const part = useOption("part", parts);
  const contents: Record<string, ReactNode> = {
    functions: <SampledFunctions samples={samples} />,
    flame: <Flames samples={samples} />,
    modules: <Modules summary={summary} />,
    export: <Exports samples={samples} />,
    files: <ProfileFiles />,
  };
  return (
    <>
      <div className="panel profile-summary">
        <Figures figures={{ Samples: formatCount(summary.samples), Event: <EventChoice summary={summary} /> }} />
        <Choice label="Sample views" value={part} options={parts} onChange={(to) => navigate(linkWith({ part: to }))} />
      </div>
      <Warnings warnings={summary.warnings} />
      {contents[part]}
    </>
  );
}

function EventChoice({ summary: { event, events } }: { summary: SampleSummary }) {
  if (events.length === 1) return <Name>{event}</Name>;
  return (
    <select
      aria-label="Event"
      value={event}
      onChange={({ target }) => navigate(linkWith({ event: target.value, function: null, zoom: null }))}
    >
      {events.map(({ name, samples }) => (
        <option key={name} value={name}>
          {printable(name)} ({formatCount(samples)})
        </option>
      ))}
    </select>
  );
}

function Modules({ summary }: { summary: SampleSummary }) {
  const remark = ({ kind, has_names }: SampledModule) =>
    kind === "module" && !has_names ? "Drop its debug file for names" : REMARKS[kind];
  const columns: Column<SampledModule>[] = [
    { title: "Module", width: "1fr", cell: ({ path }) => <Name>{path}</Name> },
    ...sampleColumns<SampledModule>(summary.samples, (row) => row.samples),
    { title: "Note", width: "1fr", cell: (row) => <span className="muted">{remark(row)}</span> },
  ];
  return (
    <Panel title="Modules" className="grow">
      <VirtualTable label="Sampled modules" rows={summary.modules.filter((row) => row.samples > 0)} columns={columns} />
    </Panel>
  );
}

function Exports({ samples: { workspace, event } }: { samples: Samples }) {
  return (
    <Panel title="Export" className="grow">
      <ul className="file-list exports scrolls">
        {Object.entries(EXPORTS).map(([format, [title, suffix, purpose]]) => (
          <li key={format}>
            <div className="grow">
              <b>{title}</b> <span className="muted">{purpose}</span>
            </div>
            <DownloadButton
              name={`samples.${suffix}`}
              contents={() => workspace.ask("exportSamples", event, format as SampleFormat)}
            >
              {title}
            </DownloadButton>
          </li>
        ))}
      </ul>
    </Panel>
  );
}
