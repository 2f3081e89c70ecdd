// The code as rows of cells, each coloured by how much ran in it. Both layouts are drawn to one scale.

import type { CSSProperties } from "react";
import type { HeatMap, HeatStrip } from "#core";
import { Panel } from "../../components/Panel";
import { formatCount, formatSize, hex } from "../../format";

/** Rows are made long enough for the original code to be at least this many times as wide as it is high. */
const ASPECT = 1;

interface Scale {
  cellSize: number;
  columns: number;
  hottest: number;
  /** Otherwise the cells are estimates, on a scale that means nothing by itself. */
  isCounted: boolean;
}

export function HeatMapPicture({ map: { cell_size, before, after }, isCounted }: { map: HeatMap; isCounted: boolean }) {
  const [oldCode, newCode] = after;
  const scale: Scale = {
    cellSize: cell_size,
    columns: Math.max(32, 2 ** Math.ceil(Math.log2(Math.sqrt(ASPECT * before.cells.length)))),
    hottest: Math.max(1, ...[before, ...after].map(({ cells }) => Math.max(...cells))),
    isCounted,
  };
  const legend = (
    <span className="muted heat-legend">
      A cell is {formatSize(cell_size)}. {isCounted ? "Instructions run: 1" : "Estimated: cool"} <span />{" "}
      {isCounted ? formatCount(Math.ceil(scale.hottest)) : "hot"}
    </span>
  );
  return (
    <Panel title="Where the code runs" tools={legend} className="heat-map">
      <div className="halves padded">
        <Strip title="Before" strip={before} scale={scale} />
        <div className="stack">
          <Strip title="After: the original code" strip={oldCode} scale={scale} />
          <Strip title="After: the new code" strip={newCode} scale={scale} />
        </div>
      </div>
    </Panel>
  );
}

function Strip({ title, strip: { start, cells }, scale }: { title: string; strip: HeatStrip; scale: Scale }) {
  const { cellSize, columns, hottest, isCounted } = scale;
  const [wholeRows, rest] = [Math.floor(cells.length / columns), cells.length % columns];
  return (
    <figure className="heat-strip">
      <figcaption>
        <b>{title}</b>{" "}
        <span className="muted">
          {formatSize(cells.length * cellSize)} from {start}
        </span>
      </figcaption>
      <svg role="img" aria-label={title} viewBox={`0 0 ${columns} ${Math.max(Math.ceil(cells.length / columns), 1)}`}>
        <path d={`M0,0 H${columns} V${wholeRows} H${rest} v1 H0Z`} />
        {cells.map(
          (count, index) =>
            count > 0 && (
              <rect
                key={index}
                x={index % columns}
                y={Math.floor(index / columns)}
                width={1}
                height={1}
                style={{ "--heat": Math.log1p(count) / Math.log1p(hottest) } as CSSProperties}
              >
                <title>
                  {hex(BigInt(start) + BigInt(index * cellSize)) +
                    (isCounted ? `: about ${formatCount(Math.ceil(count))}` : "")}
                </title>
              </rect>
            ),
        )}
      </svg>
    </figure>
  );
}
