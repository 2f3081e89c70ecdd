// The timeline and the flame graph, with their controls and the selected bar.

import { Maximize2, ZoomIn, ZoomOut } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { BarDetail, BarEnding, Chart, ChartTrack } from "#core";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { plural } from "../../format";
import { linkWith, navigate, useRoute } from "../../router";
import { fileOfModule, ModuleLink } from "../files/ModuleLink";
import { functionLinkIn } from "../profile/links";
import { ChartCanvas } from "./ChartCanvas";
import { around, confine, extentOf, openingView, shifted, type Stretch, zoomed } from "./geometry";
import { formatMoment, formatTime } from "./time";
import "./trace.css";

const ENDINGS: Record<BarEnding, string | undefined> = {
  return: undefined,
  "tail-call": "ends in a tail call",
  unfinished: "no exit in the log",
  suspended: "suspended",
};

export function Timeline({ report }: { report: Report }) {
  const chart: Chart = { kind: "timeline" };
  return (
    <Loaded answer={useAnswer(report, "chartTracks", [chart])}>
      {(tracks) => <ChartPanel title="Timeline" report={report} chart={chart} tracks={tracks} />}
    </Loaded>
  );
}

export function FlameGraph({ report }: { report: Report }) {
  const threads = useAnswer(report, "chartTracks", [{ kind: "timeline" }]).data ?? [];
  const wanted = indexIn(useRoute().params.thread);
  const thread = wanted !== undefined && wanted < threads.length ? wanted : undefined;
  const chart: Chart = { kind: "flame", thread };
  const choice = threads.length > 1 && (
    <select
      aria-label="Thread"
      value={thread ?? ""}
      onChange={({ target }) => navigate(linkWith({ thread: target.value, track: null, bar: null }))}
    >
      <option value="">All threads</option>
      {threads.map(({ name }, index) => (
        <option key={index} value={index}>
          {name}
        </option>
      ))}
    </select>
  );
  return (
    <Loaded answer={useAnswer(report, "chartTracks", [chart])}>
      {(tracks) => <ChartPanel title="Flame graph" report={report} chart={chart} tracks={tracks} tools={choice} />}
    </Loaded>
  );
}

function indexIn(text: string | undefined): number | undefined {
  return text !== undefined && /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}

interface Props {
  title: string;
  report: Report;
  chart: Chart;
  tracks: readonly ChartTrack[];
  tools?: ReactNode;
}

/** The stretch of time in sight. It follows the selection, and opens on one that a link has made. */
function useView(tracks: readonly ChartTrack[], selected: BarDetail | undefined, opensOnSelection: boolean) {
  const extent = extentOf(tracks);
  const [state, setState] = useState(() => ({
    tracks,
    view: openingView(tracks),
    followed: undefined as typeof selected,
    opensOnSelection,
  }));
  if (state.tracks !== tracks) setState({ ...state, tracks, view: openingView(tracks) });
  else if (selected && selected !== state.followed) {
    const { start, end } = state.view;
    const isInSight = selected.end >= start && selected.start <= end;
    const centred = shifted(state.view, (selected.start + selected.end - start - end) / 2 / (end - start));
    const view = state.opensOnSelection ? around(selected) : isInSight ? state.view : centred;
    setState({ tracks, view: confine(view, extent), followed: selected, opensOnSelection: false });
  }
  const onView = (change: (view: Stretch) => Stretch) =>
    setState((state) => ({ ...state, view: confine(change(state.view), extent) }));
  return { view: state.view, extent, onView };
}

function ChartPanel({ title, report, chart, tracks, tools }: Props) {
  const { params } = useRoute();
  const [track, span] = [indexIn(params.track) ?? 0, indexIn(params.bar)];
  const selected = useAnswer(report, "chartBar", span === undefined ? undefined : [chart, track, span]).data;
  const { view, extent, onView } = useView(tracks, selected, span !== undefined);
  const onSelect = (track?: number, bar?: number) => navigate(linkWith({ track, bar }), { replace: true });
  const zoom = (factor: number) => () => onView((view) => zoomed(view, factor));
  const showAll = () => onView(() => extent);

  /** Goes to a neighbour of the selected bar, or else to the first bar of the track that is `tracksOn` further. */
  const step = (to: "previous" | "next" | "caller" | "callee", tracksOn = 0) => {
    if (!selected) onSelect(0, 0);
    else if (selected[to] !== undefined) onSelect(track, selected[to]);
    else if (tracksOn !== 0 && tracks[track + tracksOn]) onSelect(track + tracksOn, 0);
  };
  const keys: Record<string, (() => void) | undefined> = {
    w: zoom(1.5),
    s: zoom(1 / 1.5),
    a: () => onView((view) => shifted(view, -0.15)),
    d: () => onView((view) => shifted(view, 0.15)),
    Home: showAll,
    Enter: () => selected && onView(() => around(selected)),
    Escape: () => onSelect(),
    ArrowLeft: () => step("previous"),
    ArrowRight: () => step("next"),
    ArrowUp: () => step("caller", -1),
    ArrowDown: () => step("callee", 1),
  };
  const onKey = (key: string) => {
    keys[key]?.();
    return key in keys;
  };

  const controls = (
    <>
      {tools}
      <SearchBox label="Highlight a function" />
      <button className="quiet" title="Zoom in (W)" aria-label="Zoom in" onClick={zoom(2)}>
        <ZoomIn size={15} />
      </button>
      <button className="quiet" title="Zoom out (S)" aria-label="Zoom out" onClick={zoom(0.5)}>
        <ZoomOut size={15} />
      </button>
      <button className="quiet" title="Show all (Home)" aria-label="Show all" onClick={showAll}>
        <Maximize2 size={15} />
      </button>
    </>
  );
  if (!tracks.some(({ depths }) => depths > 0)) {
    return (
      <Panel title={title} className="grow">
        <p className="placeholder">No traced function ran while tracing was on.</p>
      </Panel>
    );
  }
  const heading = (
    <>
      {title} <span className="muted">{formatTime(view.end - view.start)} in view</span>
    </>
  );
  return (
    <Panel title={heading} tools={controls} className="grow">
      <ChartCanvas
        label={title}
        find={params.find ?? ""}
        {...{ report, chart, tracks, view, onView, selected, onSelect, onKey }}
      />
      <div className="chart-status" role="status" aria-label="Selected call">
        {selected ? (
          <Selected report={report} bar={selected} />
        ) : (
          <span className="muted">
            Drag to pan. Pinch, or hold Ctrl and scroll, to zoom. Double-click to fit a call. The arrow keys go from
            call to call.
          </span>
        )}
      </div>
    </Panel>
  );
}

function Selected({ report, bar }: { report: Report; bar: BarDetail }) {
  const all = useAnswer(report, "modulesSummary", report.module ? undefined : []).data;
  const notes = [!bar.is_entered && "entered earlier", ENDINGS[bar.ending]].filter((note) => typeof note === "string");
  return (
    <>
      <span className="chart-name">
        <ModuleLink id={fileOfModule(report.module ?? all?.identities[bar.module])} link={functionLinkIn(bar.address)}>
          <Name>{bar.name}</Name>
        </ModuleLink>
      </span>
      <span>
        <b>{formatTime(bar.end - bar.start)}</b> in all, {formatTime(bar.self_ns)} in itself,{" "}
        {bar.calls === undefined ? `from ${formatMoment(bar.start, 1)}` : plural(bar.calls, "call")}
      </span>
      {notes.map((note) => (
        <span key={note} className="tag">
          {note}
        </span>
      ))}
    </>
  );
}
