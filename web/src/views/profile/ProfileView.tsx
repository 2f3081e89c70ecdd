import type { ProfileSummary } from "#core";
import { Choice } from "../../components/Choice";
import { Figures } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Loaded } from "../../components/Loaded";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { Warnings } from "../../components/Warnings";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount } from "../../format";
import { linkTo, navigate, useOption } from "../../router";
import { takeFiles } from "../../session";
import { FlameGraph, Timeline } from "../trace/ChartPanel";
import { Times } from "../trace/Times";
import { Compare } from "./Compare";
import { Count, coverageText } from "./counts";
import { Exports } from "./Exports";
import { Functions } from "./Functions";
import { type LoadedProfiles, summed, useLoadedProfiles } from "./loading";
import { ProfileFiles } from "./ProfileFiles";
import { Treemap } from "./Treemap";
import "./profile.css";

const TRACE_PARTS = { timeline: "Timeline", flame: "Flame graph", times: "Times" };
const PARTS = { functions: "Functions", treemap: "Treemap", compare: "Compare", export: "Export", files: "Files" };

export function ProfileView({ file }: { file: OpenFile }) {
  const loaded = useLoadedProfiles(file);
  if (!loaded) {
    return (
      <p className="placeholder" aria-busy>
        Reading profiles…
      </p>
    );
  }
  if (loaded.profiles.length === 0) return <Invitation />;
  const hasOurs = summed(loaded, "current").length > 0;
  const usable = hasOurs && !loaded.conflict;
  const foreign = hasOurs ? [] : [...loaded.foreign];
  const problems = [
    ...(loaded.conflict ? [loaded.conflict] : []),
    ...loaded.refusals.values(),
    ...foreign.map(({ origin }) => `${origin.name}: this is a profile of another program or build`),
  ];
  return (
    <div className="stack grow">
      {problems.slice(0, 3).map((problem, index) => (
        <Problem key={index} error={problem} />
      ))}
      {usable ? <Report file={file} loaded={loaded} /> : <ProfileFiles loaded={loaded} />}
    </div>
  );
}

function Invitation() {
  return (
    <Panel title="Profile" className="grow">
      <div className="placeholder stack invitation">
        <p>
          <a href={linkTo("instrument")}>Instrument</a> this program and run the download. Then drop the{" "}
          <code>.bwprof</code> files that it writes, or their folder, anywhere on this page.
        </p>
        <FilePicker className="primary" onPick={takeFiles}>
          Choose profiles
        </FilePicker>
      </div>
    </Panel>
  );
}

function Report({ file, loaded }: { file: OpenFile; loaded: LoadedProfiles }) {
  return (
    <Loaded answer={useAnswer(file, "profileSummary", [])}>
      {(summary) => <Parts file={file} loaded={loaded} summary={summary} />}
    </Loaded>
  );
}

function Parts({ file, loaded, summary }: { file: OpenFile; loaded: LoadedProfiles; summary: ProfileSummary }) {
  const parts: Record<string, string> = summary.has_trace ? { ...TRACE_PARTS, ...PARTS } : PARTS;
  const part = useOption("part", parts);
  const choose = (chosen: string) =>
    navigate(linkTo("profile", { part: chosen === Object.keys(parts)[0] ? null : chosen }));
  return (
    <>
      <div className="panel profile-summary">
        <Totals summary={summary} />
        <Choice label="Profile views" value={part} options={parts} onChange={choose} />
      </div>
      <Warnings warnings={summary.warnings} />
      {part === "timeline" && <Timeline file={file} />}
      {part === "flame" && <FlameGraph file={file} />}
      {part === "times" && <Times file={file} />}
      {part === "functions" && <Functions file={file} summary={summary} />}
      {part === "treemap" && <Treemap file={file} summary={summary} />}
      {part === "compare" && <Compare file={file} summary={summary} loaded={loaded} />}
      {part === "export" && <Exports file={file} summary={summary} />}
      {part === "files" && <ProfileFiles loaded={loaded} />}
    </>
  );
}

function Totals({ summary }: { summary: ProfileSummary }) {
  const { runs, finished, functions, functions_run, functions_unknown } = summary;
  const aside = (text: string) => <small className="muted"> {text}</small>;
  const figures = {
    Runs: (
      <>
        {formatCount(runs)}
        {finished < runs && aside(`${formatCount(runs - finished)} unfinished`)}
      </>
    ),
    "Functions run": (
      <>
        {formatCount(functions_run)}
        {aside(`of ${formatCount(functions)}${functions_unknown ? `, ${formatCount(functions_unknown)} unknown` : ""}`)}
      </>
    ),
    Calls: <Count count={summary.calls} />,
  };
  const ofBlocks = { Instructions: <Count count={summary.instructions} />, "Code run": coverageText(summary) };
  return <Figures figures={summary.has_blocks ? { ...figures, ...ofBlocks } : figures} />;
}
