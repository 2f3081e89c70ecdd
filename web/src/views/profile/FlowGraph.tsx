import { curveBasis, line } from "d3-shape";
import { Maximize, ZoomIn, ZoomOut } from "lucide-react";
import { useCallback, useMemo, useState } from "react";
import type { CountedCode } from "#core";
import { useSize } from "../../components/useSize";
import { formatCount } from "../../format";
import { countText, heat, highest } from "./counts";
import { InstructionText } from "./Disassembly";
import { type FlowLayout, layOut, type Point, visibleLines } from "./flowLayout";

/** A function of more blocks starts without those that never ran. */
const FEW_BLOCKS = 12;
const ZOOM_STEP = 1.3;
/** A wide graph starts zoomed out, but no further than keeps its text legible. */
const LEGIBLE_ZOOM = 0.75;

const curve = line<Point>(
  ({ x }) => x,
  ({ y }) => y,
).curve(curveBasis);

export function FlowGraph({ code }: { code: CountedCode }) {
  const [onlyRun, setOnlyRun] = useState(
    code.blocks.length > FEW_BLOCKS && code.blocks.some(({ count }) => count.value > 0),
  );
  const layout = useMemo(() => layOut(code, onlyRun), [code, onlyRun]);
  const [frame, room] = useSize();
  const [chosenZoom, setZoom] = useState<number>();
  const zoom = chosenZoom ?? Math.min(Math.max(room.width / layout.width, LEGIBLE_ZOOM), 1);
  const showEntry = useCallback(
    (entry: HTMLElement | null) => entry?.scrollIntoView({ inline: "center", block: "nearest" }),
    [],
  );
  const most = highest(code.blocks);
  return (
    <div className="flow grow">
      <div ref={frame} className="flow-scroller" tabIndex={0} role="group" aria-label="Control-flow graph">
        <div className="flow-picture" style={{ width: layout.width, height: layout.height, zoom }}>
          <Edges layout={layout} most={most} />
          {layout.blocks.map(({ block, x, y, width, height }, index) => (
            <div
              key={`${block.address} ${onlyRun}`}
              ref={index === 0 ? showEntry : undefined}
              className="flow-block"
              style={{ left: x, top: y, width, height }}
            >
              <header {...heat(block.count, most)}>
                <span>{block.address}</span>
                <b>{countText(block.count)}</b>
              </header>
              {visibleLines(block.instructions).map((instruction, row) => (
                <p key={row} className="clipped">
                  {instruction ? <InstructionText {...instruction} /> : "⋮"}
                </p>
              ))}
            </div>
          ))}
        </div>
      </div>
      <div className="flow-tools row">
        {layout.blocks.length < code.blocks.length && (
          <span className="tag warning">
            The {layout.blocks.length} hottest of {formatCount(code.blocks.length)} blocks
          </span>
        )}
        <label className="button">
          <input type="checkbox" checked={onlyRun} onChange={({ target }) => setOnlyRun(target.checked)} />
          Only what ran
        </label>
        <button aria-label="Zoom out" onClick={() => setZoom(zoom / ZOOM_STEP)}>
          <ZoomOut size={14} />
        </button>
        <button aria-label="Zoom in" onClick={() => setZoom(zoom * ZOOM_STEP)}>
          <ZoomIn size={14} />
        </button>
        <button
          aria-label="Fit"
          onClick={() => setZoom(Math.min(room.width / layout.width, room.height / layout.height, 1))}
        >
          <Maximize size={14} />
        </button>
      </div>
    </div>
  );
}

function Edges({ layout, most }: { layout: FlowLayout; most: number }) {
  return (
    <svg width={layout.width} height={layout.height}>
      <marker
        id="flow-arrow"
        viewBox="0 0 8 8"
        refX={7}
        refY={4}
        markerWidth={9}
        markerHeight={9}
        markerUnits="userSpaceOnUse"
        orient="auto"
      >
        <path d="M0 0 8 4 0 8z" fill="context-stroke" />
      </marker>
      {layout.edges.map(({ edge, points, label }, index) => (
        <g key={index} className={`flow-edge ${edge.count.value === 0 ? "untaken" : edge.jumps ? "jump" : ""}`}>
          <path d={curve(points) ?? ""} strokeWidth={1 + (3 * edge.count.value) / most} markerEnd="url(#flow-arrow)" />
          <text {...label}>{countText(edge.count)}</text>
        </g>
      ))}
    </svg>
  );
}
