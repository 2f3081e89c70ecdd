// Draws a chart's window on a canvas.

import { scaleLinear } from "d3-scale";
import type { BarDetail, ChartTrack } from "#core";
import { ROW_HEIGHT, type Row, RULER_HEIGHT, type Stretch } from "./geometry";
import { formatMoment } from "./time";
import type { Bar, Bars } from "./useBars";

const PIXELS_PER_TICK = 130;
const NARROWEST_LABEL = 26;
const PADDING = 4;

export interface Scene {
  width: number;
  height: number;
  view: Stretch;
  /** How far the rows are scrolled. */
  top: number;
  rows: readonly Row[];
  tracks: readonly ChartTrack[];
  folded: ReadonlySet<number>;
  bars: Bars;
  selected?: BarDetail;
  /** Unless it is empty, bars whose name lacks this text are greyed. */
  find: string;
}

type Palette = Record<"text" | "muted" | "line" | "surface" | "sunken" | "never", string> & { fills: string[] };

/** A canvas does not understand the theme's variables, so an element's colour resolves each. */
function readPalette(element: HTMLElement): Palette {
  const colour = (value: string) => {
    element.style.color = value;
    return getComputedStyle(element).color;
  };
  const named = ["text", "muted", "line", "surface", "sunken", "never"].map((name) => [name, colour(`var(--${name})`)]);
  const hues = ["code", "constants", "data", "tables", "accent", "good", "hot"];
  const fills = [32, 52].flatMap((share) =>
    hues.map((hue) => colour(`color-mix(in srgb, var(--${hue}) ${share}%, var(--surface))`)),
  );
  return { ...Object.fromEntries(named), fills } as Palette;
}

export class Painter {
  readonly #pen: CanvasRenderingContext2D;
  readonly #palette: Palette;
  readonly #font: string;

  /** A painter keeps the colours of the theme that it was made in. */
  constructor(readonly canvas: HTMLCanvasElement) {
    this.#pen = canvas.getContext("2d") as CanvasRenderingContext2D;
    this.#palette = readPalette(canvas);
    this.#font = `11px ${getComputedStyle(canvas).fontFamily}`;
  }

  paint(scene: Scene): void {
    const { width, height, view } = scene;
    const pen = this.#pen;
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = this.#font;
    pen.textBaseline = "middle";

    const x = (time: number) => ((time - view.start) * width) / (view.end - view.start);
    const ticks = scaleLinear([view.start, view.end], [0, width]).ticks(Math.max(width / PIXELS_PER_TICK, 2));
    for (const tick of ticks) this.#box(this.#palette.line, Math.round(x(tick)), 0, 1, height);
    const find = scene.find.trim().toLowerCase();
    const fills = new Map<number, string>();
    for (const [id, name] of scene.bars.names) {
      const fill = this.#palette.fills[(id * 5) % this.#palette.fills.length];
      if (fill && name.toLowerCase().includes(find)) fills.set(id, fill);
    }
    for (const { index, track, depth } of scene.rows) {
      const y = RULER_HEIGHT + index * ROW_HEIGHT - scene.top;
      if (depth === undefined) this.#heading(scene, track, y, x);
      else for (const bar of scene.bars.of(track, depth)) this.#bar(scene, bar, fills.get(bar[3]), y, x);
      const { selected } = scene;
      if (selected?.tier.track === track && selected.tier.depth === depth) this.#outline(scene, selected, y, x);
    }
    this.#ruler(scene, ticks, x);
  }

  #box(colour: string, left: number, top: number, width: number, height: number): void {
    this.#pen.fillStyle = colour;
    this.#pen.fillRect(left, top, width, height);
  }

  /** Its line marks when the track has anything, which may be far outside the window. */
  #heading({ width, tracks, folded }: Scene, index: number, y: number, x: (time: number) => number): void {
    const track = tracks[index];
    if (!track) return;
    this.#box(this.#palette.sunken, 0, y, width, ROW_HEIGHT - 1);
    const [left, right] = across(x(track.start), x(track.end), width);
    this.#box(this.#palette.muted, left, y + ROW_HEIGHT - 2, right - left, 1);
    const elsewhere =
      right < 0 || left > width ? ` (${right < 0 ? "earlier" : "later"}: double-click to go there)` : "";
    this.#pen.fillText(`${folded.has(index) ? "▸" : "▾"} ${track.name}${elsewhere}`, PADDING, y + ROW_HEIGHT / 2 - 1);
  }

  #bar(scene: Scene, [start, end, , id, count]: Bar, fill: string | undefined, y: number, x: (time: number) => number) {
    const [left, right] = across(x(start), x(end), scene.width);
    if (right < 0 || left > scene.width) return;
    const gap = count === 1 && right - left > 3 ? 1 : 0;
    this.#box(fill ?? this.#palette.never, left, y, right - left - gap, ROW_HEIGHT - 1);
    if (count > 1 || right - left < NARROWEST_LABEL) return;
    const inset = Math.max(left, 0) + PADDING;
    this.#pen.fillStyle = fill ? this.#palette.text : this.#palette.muted;
    this.#pen.fillText(this.#fit(scene.bars.names.get(id) ?? "", right - inset - PADDING), inset, y + ROW_HEIGHT / 2);
  }

  #fit(name: string, room: number): string {
    let [text, length] = [name, name.length];
    for (let width; length > 0 && (width = this.#pen.measureText(text).width) > room;) {
      length = Math.min(Math.floor((length * room) / width), length - 1);
      text = `${name.slice(0, length)}…`;
    }
    return length > 0 ? text : "";
  }

  #outline({ width }: Scene, { start, end }: Stretch, y: number, x: (time: number) => number): void {
    const [left, right] = across(x(start), x(end), width);
    this.#pen.strokeStyle = this.#palette.text;
    this.#pen.lineWidth = 2;
    this.#pen.strokeRect(left, y, right - left, ROW_HEIGHT - 2);
  }

  #ruler({ width, view }: Scene, ticks: number[], x: (time: number) => number): void {
    this.#box(this.#palette.surface, 0, 0, width, RULER_HEIGHT);
    this.#box(this.#palette.line, 0, RULER_HEIGHT - 1, width, 1);
    const step = (ticks[1] ?? 1) - (ticks[0] ?? 0);
    for (const tick of ticks) {
      this.#box(this.#palette.line, Math.round(x(tick)), 0, 1, RULER_HEIGHT);
      this.#pen.fillStyle = this.#palette.muted;
      this.#pen.fillText(formatMoment(tick, step, view.end), x(tick) + PADDING, RULER_HEIGHT / 2);
    }
  }
}

/** Whole pixels, at least one, cut off just outside the canvas: it draws coordinates in the billions badly. */
function across(left: number, right: number, width: number): [number, number] {
  const pixel = (position: number) => Math.round(Math.min(Math.max(position, -PADDING), width + PADDING));
  return [pixel(left), Math.max(pixel(right), pixel(left) + 1)];
}
