// A chart's scrolling canvas, and what the pointer does to it.

import {
  type MouseEvent,
  type PointerEvent,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import type { BarDetail, Chart, ChartTrack } from "#core";
import { Problem } from "../../components/Problem";
import { useSize } from "../../components/useSize";
import type { Report } from "../../engine/Workspace";
import { plural } from "../../format";
import { usePreferences } from "../../shell/preferences";
import { around, ROW_HEIGHT, Rows, RULER_HEIGHT, shifted, type Stretch, zoomed } from "./geometry";
import { Painter } from "./paint";
import { formatTime } from "./time";
import { type Bar, useBars } from "./useBars";

/** How far the pointer may miss a bar, or move during a click. */
const SLACK_PIXELS = 3;
const DARK = matchMedia("(prefers-color-scheme: dark)");

interface Props {
  report: Report;
  chart: Chart;
  label: string;
  tracks: readonly ChartTrack[];
  view: Stretch;
  onView: (change: (view: Stretch) => Stretch) => void;
  selected?: BarDetail;
  onSelect: (track?: number, span?: number) => void;
  onKey: (key: string) => boolean;
  find: string;
}

interface Point {
  x: number;
  y: number;
}

function usePainter(canvas: HTMLCanvasElement | null): Painter | undefined {
  const [painter, setPainter] = useState<Painter>();
  useEffect(() => {
    if (!canvas) return;
    // The page takes on a new theme only after it has been chosen.
    const renew = () => requestAnimationFrame(() => setPainter(new Painter(canvas)));
    const [listening, unsubscribe] = [new AbortController(), usePreferences.subscribe(renew)];
    DARK.addEventListener("change", renew, { signal: listening.signal });
    renew();
    return () => {
      listening.abort();
      unsubscribe();
    };
  }, [canvas]);
  return painter;
}

export function ChartCanvas({ report, chart, label, tracks, view, onView, selected, onSelect, onKey, find }: Props) {
  const scroller = useRef<HTMLDivElement>(null);
  const [measure, { width, height }] = useSize();
  const [canvas, setCanvas] = useState<HTMLCanvasElement | null>(null);
  const [top, setTop] = useState(0);
  const [folded, setFolded] = useState<ReadonlySet<number>>(new Set());
  const [pointer, setPointer] = useState<Point>();
  const drag = useRef<Point & { distance: number }>(undefined);

  const layout = new Rows(tracks, folded);
  const rows = layout.visible(top, height - RULER_HEIGHT);
  const tiers = rows.flatMap(({ track, depth }) => (depth === undefined ? [] : [{ track, depth }]));
  const { bars, error, isCurrent } = useBars(report, chart, tiers, view, width);
  const painter = usePainter(canvas);
  useLayoutEffect(() => painter?.paint({ width, height, view, top, rows, tracks, folded, bars, selected, find }));

  const reveal = useEffectEvent(({ tier }: BarDetail) => {
    const y = layout.indexOf(tier) * ROW_HEIGHT;
    scroller.current?.scrollTo({
      top: Math.min(Math.max(top, y + ROW_HEIGHT + RULER_HEIGHT - height), y - ROW_HEIGHT),
    });
  });
  useEffect(() => {
    if (selected && height > 0) reveal(selected);
  }, [selected, height]);

  const onWheel = useEffectEvent((event: WheelEvent) => {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      const factor = 2 ** Math.min(Math.max(-event.deltaY / 100, -0.7), 0.7);
      onView((view) => zoomed(view, factor, event.offsetX / width));
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      onView((view) => shifted(view, sideways / width));
    } else return;
    event.preventDefault();
  });
  useEffect(() => {
    // React's own wheel listener is passive, and could not keep the browser from zooming the page.
    const listening = new AbortController();
    canvas?.addEventListener("wheel", (event) => onWheel(event), { passive: false, signal: listening.signal });
    return () => listening.abort();
  }, [canvas]);

  function under({ x, y }: Point): { track?: number; isHeading?: boolean; bar?: Bar } {
    const row = rows.find(({ index }) => index === Math.floor((y - RULER_HEIGHT + top) / ROW_HEIGHT));
    if (!row || y < RULER_HEIGHT) return {};
    if (row.depth === undefined) return { track: row.track, isHeading: true };
    const pixel = (view.end - view.start) / width;
    const [tier, time] = [bars.of(row.track, row.depth), view.start + x * pixel];
    const near = (slack: number) => tier.find(([start, end]) => start - slack <= time && time <= end + slack);
    return { track: row.track, bar: near(0) ?? near(SLACK_PIXELS * pixel) };
  }

  function onPointerMove(event: PointerEvent): void {
    const [from, to] = [drag.current, pointOf(event)];
    const isDragging = from && event.buttons === 1;
    setPointer(isDragging ? undefined : to);
    if (!isDragging) return;
    drag.current = { ...to, distance: from.distance + Math.hypot(to.x - from.x, to.y - from.y) };
    onView((view) => shifted(view, (from.x - to.x) / width));
    scroller.current?.scrollBy({ top: from.y - to.y });
  }

  function onClick(event: MouseEvent): void {
    if ((drag.current?.distance ?? 0) > SLACK_PIXELS) return;
    const { track, isHeading, bar } = under(pointOf(event));
    if (isHeading && track !== undefined) {
      const toggled = new Set(folded);
      if (!toggled.delete(track)) toggled.add(track);
      setFolded(toggled);
    }
    onSelect(bar && track, bar?.[2]);
  }

  function onDoubleClick(event: MouseEvent): void {
    const { track = -1, isHeading, bar } = under(pointOf(event));
    const stretch = isHeading ? tracks[track] : bar && { start: bar[0], end: bar[1] };
    if (stretch) onView(() => around(stretch));
  }

  const hovered = pointer && under(pointer).bar;
  if (error) return <Problem error={error} />;
  return (
    <div
      ref={scroller}
      className="chart"
      role="application"
      aria-label={label}
      aria-busy={!isCurrent}
      tabIndex={0}
      onScroll={({ currentTarget }) => setTop(currentTarget.scrollTop)}
      onKeyDown={(event) => {
        if (!event.ctrlKey && !event.metaKey && !event.altKey && onKey(event.key)) event.preventDefault();
      }}
    >
      <div ref={measure} className="chart-window">
        <canvas
          ref={setCanvas}
          onPointerDown={(event) => {
            drag.current = { ...pointOf(event), distance: 0 };
            event.currentTarget.setPointerCapture(event.pointerId);
          }}
          onPointerMove={onPointerMove}
          onPointerLeave={() => setPointer(undefined)}
          onClick={onClick}
          onDoubleClick={onDoubleClick}
        />
        {hovered && (
          <Tip bar={hovered} name={bars.names.get(hovered[3])} at={pointer} within={{ x: width, y: height }} />
        )}
      </div>
      <div style={{ height: Math.max(layout.count * ROW_HEIGHT + RULER_HEIGHT - height, 0) }} />
    </div>
  );
}

function pointOf({ nativeEvent }: MouseEvent): Point {
  return { x: nativeEvent.offsetX, y: nativeEvent.offsetY };
}

/** It opens towards the middle, so that it stays inside the chart. */
function Tip({
  bar: [start, end, , , count],
  name,
  at,
  within,
}: {
  bar: Bar;
  name?: string;
  at: Point;
  within: Point;
}) {
  const across = at.x < within.x / 2 ? { left: at.x + 12 } : { right: within.x - at.x + 12 };
  const down = at.y < within.y / 2 ? { top: at.y + 12 } : { bottom: within.y - at.y + 12 };
  return (
    <div className="chart-tip" role="tooltip" style={{ ...across, ...down }}>
      <b>{formatTime(end - start)}</b> <bdi>{name}</bdi>
      {count > 1 && <span className="muted"> and {plural(count - 1, "other")}</span>}
    </div>
  );
}
