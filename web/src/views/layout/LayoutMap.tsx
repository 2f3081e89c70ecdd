import { ZoomIn, ZoomOut } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent, useMemo } from "react";
import type { Layout } from "#core";
import { Choice } from "../../components/Choice";
import { Panel } from "../../components/Panel";
import { ribbonPath } from "../../components/ribbon";
import { useSize } from "../../components/useSize";
import type { OpenFile } from "../../engine/OpenFile";
import { formatSize, hex, printable } from "../../format";
import { selection, useRoute } from "../../router";
import { select, showing, useSelected } from "../../selection";
import { type Extent, makeAxis, type Proportions } from "./axis";
import { KINDS, loadsOf, type Part, sectionsOf } from "./parts";
import { useZoom } from "./useZoom";

const MARGIN = 8;
const TALLEST_UNZOOMED = 1500;
const SEGMENT_WIDTH = 14;
const LINE_HEIGHT = 10;
const CHARACTER_WIDTH = 6.05;

type Side = "inFile" | "inMemory";
type Span = { top: number; bottom: number };
/** Where an extent on one side is drawn. */
type Place = (side: Side, extent: Extent) => Span;

interface Props {
  title: string;
  file: OpenFile;
  layout: Layout;
  /** The layout before a rewrite: sections that it lacks are marked as new. */
  before?: Layout;
  extraTools?: ReactNode;
}

/** The file on the left and its memory image on the right, joined by a ribbon for each loaded part. */
export function LayoutMap({ title, file, layout, before, extraTools }: Props) {
  const proportions: Proportions = useRoute().params.scale === "true" ? "true" : "readable";
  const [frameRef, { width, height }] = useSize();
  const { ref, zoom, scrolled, zoomBy, onScroll } = useZoom();
  const { sections, loads, axes } = useMemo(() => measure(layout, proportions), [layout, proportions]);
  const oldNames = useMemo(() => before && new Set(sectionsOf(before).map(({ name }) => name)), [before]);

  const length = Math.max(axes.inFile.length, axes.inMemory.length, 1);
  const readableHeight = proportions === "readable" ? Math.min(length + 2 * MARGIN, TALLEST_UNZOOMED) : 0;
  const fullHeight = Math.max(height, readableHeight) * zoom;
  const unit = (fullHeight - 2 * MARGIN) / length;
  const place: Place = (side, { start, size }) => {
    const y = (value: bigint) => MARGIN + axes[side].position(value) * unit - scrolled;
    return { top: y(start), bottom: y(start + BigInt(size)) };
  };
  const lanes = lanesFor(width, sections);
  const selected = useSelected(file);
  const marked = { inFile: selected?.spot.file_offset, inMemory: selected?.spot.address };

  const revealSelection = useEffectEvent(() => {
    const side = marked.inFile ? "inFile" : "inMemory";
    const { top } = place(side, { start: BigInt(marked[side] ?? 0), size: 0 });
    if (top < 0 || top > height - LINE_HEIGHT) ref.current?.scrollBy(0, top - height / 3);
  });
  useEffect(() => {
    if ((marked.inFile ?? marked.inMemory) && height > 0) revealSelection();
  }, [marked.inFile, marked.inMemory, height]);

  const tools = (
    <>
      <Choice
        label="Proportions"
        value={proportions}
        options={{ readable: "Readable", true: "To scale" }}
        onChange={(scale) => select({ scale })}
      />
      <button className="quiet" aria-label="Zoom out" disabled={zoom === 1} onClick={() => zoomBy(1 / 2)}>
        <ZoomOut size={16} />
      </button>
      <button className="quiet" aria-label="Zoom in" title="Or Ctrl and the wheel" onClick={() => zoomBy(2)}>
        <ZoomIn size={16} />
      </button>
      {extraTools}
    </>
  );
  return (
    <Panel title={title} tools={tools} className="grow layout-map">
      <div className="map-heads">
        <span>File offset</span>
        <span>Virtual address</span>
      </div>
      <div
        ref={ref}
        className="map-scroller grow"
        tabIndex={0}
        role="img"
        aria-label={`${title}: sections in the file and in memory`}
        onScroll={onScroll}
      >
        <div ref={frameRef} className="map-frame" />
        <div style={{ height: fullHeight }}>
          <svg width={width} height={height}>
            <Ribbons parts={loads} place={place} lanes={lanes} height={height} />
            <Ribbons parts={sections} place={place} lanes={lanes} height={height} />
            {(["inFile", "inMemory"] as const).map((side) => {
              const start = marked[side];
              const mark = start && selected && place(side, { start: BigInt(start), size: selected.size });
              const common = { side, place, height, onPick: (part: Part) => pick(file, part) };
              return (
                <g key={side}>
                  <Boxes {...common} parts={sections} lane={lanes[side].sections} oldNames={oldNames} />
                  <Boxes {...common} parts={loads} lane={lanes[side].segments} upright />
                  <Ticks side={side} parts={sections} place={place} height={height} x={lanes[side].ticks} />
                  {mark && (
                    <rect
                      className="mark"
                      {...lanes[side].sections}
                      y={mark.top}
                      height={Math.max(mark.bottom - mark.top, 1)}
                    />
                  )}
                </g>
              );
            })}
          </svg>
        </div>
      </div>
      <div className="legend">
        {Object.entries(KINDS).map(([kind, text]) => (
          <span key={kind} className={`swatch ${kind}`}>
            {text}
          </span>
        ))}
        {before && <span className="swatch new">new</span>}
      </div>
    </Panel>
  );
}

function measure(layout: Layout, proportions: Proportions) {
  const [sections, loads] = [sectionsOf(layout), loadsOf(layout)];
  // Empty extents stretch an axis to the segments' ends and to the file's, without filling the gaps between sections.
  const ends = ({ start, size }: Extent) => [start, start + BigInt(size)].map((at) => ({ start: at, size: 0 }));
  const axis = (side: Side, whole: Extent[]) =>
    makeAxis(
      [
        ...sections.flatMap((part) => part[side] ?? []),
        ...[...loads.flatMap((part) => part[side] ?? []), ...whole].flatMap(ends),
      ],
      proportions,
    );
  const axes = { inFile: axis("inFile", [{ start: 0n, size: layout.file_size }]), inMemory: axis("inMemory", []) };
  return { sections, loads, axes };
}

function lanesFor(width: number, sections: Part[]) {
  const tickWidth = (side: Side) =>
    sections.reduce((most, part) => Math.max(most, hex(part[side]?.start ?? 0).length), 4) * CHARACTER_WIDTH + 14;
  const [left, right] = [tickWidth("inFile"), width - tickWidth("inMemory")];
  const column = Math.max((right - left) * 0.37, 0);
  return {
    inFile: {
      ticks: left - 5,
      sections: { x: left, width: column },
      segments: { x: left + column + 1, width: SEGMENT_WIDTH },
    },
    inMemory: {
      ticks: right + 5,
      sections: { x: right - column, width: column },
      segments: { x: right - column - SEGMENT_WIDTH - 1, width: SEGMENT_WIDTH },
    },
  };
}

function pick(file: OpenFile, { inFile, inMemory }: Part): void {
  const [address, offset] = [inMemory && hex(inMemory.start), inFile && hex(inFile.start)];
  select({ ...showing(file), ...selection({ address, offset, size: (inMemory ?? inFile)?.size }) });
}

interface Drawing {
  parts: Part[];
  place: Place;
  height: number;
}

/** The parts in sight on one side, from the top. Of a run of parts thinner than `spacing`, only some are kept. */
function inSight({ parts, place, height }: Drawing, side: Side, spacing: number) {
  const placed = parts
    .flatMap((part, key) => (part[side] ? { part, key, extent: part[side], ...place(side, part[side]) } : []))
    .filter(({ top, bottom }) => bottom >= 0 && top <= height)
    .sort((left, right) => left.top - right.top);
  let free = -Infinity;
  return placed.filter(({ top, bottom }) => {
    if (top < free && bottom - top < spacing) return false;
    free = top + spacing;
    return true;
  });
}

function Ribbons({ lanes, ...drawing }: Drawing & { lanes: ReturnType<typeof lanesFor> }) {
  const [left, right] = [lanes.inFile.segments.x + SEGMENT_WIDTH, lanes.inMemory.segments.x];
  const seen = new Map(
    [...inSight(drawing, "inFile", 1), ...inSight(drawing, "inMemory", 1)].map(({ key, part }) => [key, part]),
  );
  return [...seen].map(([key, { inFile, inMemory, kind }]) => {
    if (!inFile || !inMemory) return null;
    const [from, to] = [drawing.place("inFile", inFile), drawing.place("inMemory", { ...inMemory, size: inFile.size })];
    return <path key={key} className={`ribbon ${kind}`} d={ribbonPath({ x: left, ...from }, { x: right, ...to })} />;
  });
}

interface BoxesProps extends Drawing {
  side: Side;
  lane: { x: number; width: number };
  /** For a narrow lane, whose labels run downwards. */
  upright?: boolean;
  oldNames?: Set<string>;
  onPick: (part: Part) => void;
}

function Boxes({ side, lane, upright, oldNames, onPick, ...drawing }: BoxesProps) {
  return inSight(drawing, side, 1).map(({ part, key, extent, ...span }) => {
    const [top, bottom] = [Math.max(span.top, -2), Math.min(span.bottom, drawing.height + 2)];
    const [middle, tall] = [(top + bottom) / 2, bottom - top];
    const name = printable(part.name);
    const room = Math.floor((lane.width - 8) / CHARACTER_WIDTH);
    const isNew = oldNames && !oldNames.has(part.name);
    return (
      <g
        key={key}
        className={`part ${part.kind} ${upright ? "segment" : ""} ${isNew ? "new" : ""}`}
        onClick={() => onPick(part)}
      >
        <title>{`${upright ? "LOAD " : ""}${name}${isNew ? " (new)" : ""}: ${formatSize(extent.size)} at ${hex(extent.start)}`}</title>
        <rect {...lane} y={top} height={Math.max(tall - 0.5, 1)} />
        {upright && tall >= 2.2 * LINE_HEIGHT && (
          <text textAnchor="middle" transform={`translate(${lane.x + lane.width / 2} ${middle}) rotate(90)`}>
            {name}
          </text>
        )}
        {!upright && tall >= LINE_HEIGHT - 1 && (
          <text x={lane.x + 4} y={middle}>
            {name.length > room ? `${name.slice(0, room - 1)}…` : name}
          </text>
        )}
      </g>
    );
  });
}

function Ticks({ side, x, ...drawing }: Drawing & { side: Side; x: number }) {
  let free = 0;
  return inSight(drawing, side, 1).map(({ key, extent, top }) => {
    if (top < free) return null;
    free = top + LINE_HEIGHT + 1;
    return (
      <text key={key} className="tick" x={x} y={top + LINE_HEIGHT / 2} textAnchor={side === "inFile" ? "end" : "start"}>
        {hex(extent.start)}
      </text>
    );
  });
}
