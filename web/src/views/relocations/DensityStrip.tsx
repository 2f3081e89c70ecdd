import { scaleLinear, scaleSqrt } from "d3-scale";
import { type PointerEvent, useState } from "react";
import type { Density, Layout, RelocationFilter } from "#core";
import { useSize } from "../../components/useSize";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { hex, printable } from "../../format";
import { select, useSelected } from "../../selection";
import { sectionsOf } from "../layout/parts";

const BUCKETS = 160;
const MARGIN = 10;
const BAND_HEIGHT = 14;
const LABEL_HEIGHT = 16;

interface Props {
  file: OpenFile;
  filter: RelocationFilter;
  layout?: Layout;
}

/** Above the sections, where relocations apply; below them, where they point. Dragging across it narrows the table. */
export function DensityStrip({ file, filter, layout }: Props) {
  const [ref, size] = useSize();
  const density = useAnswer(file, "relocationDensity", [filter, BUCKETS]).data;
  const spot = useSelected(file)?.spot;
  const marked = density?.in_file_offsets ? spot?.file_offset : spot?.address;
  return (
    <div ref={ref} className="picture density">
      {density && size.width > 0 && <Strip density={density} layout={layout} marked={marked} {...size} />}
    </div>
  );
}

interface StripProps {
  density: Density;
  layout?: Layout;
  marked?: string;
  width: number;
  height: number;
}

function Strip({ density, layout, marked, width, height }: StripProps) {
  const [drag, setDrag] = useState<[number, number]>();
  const [start, end] = [BigInt(density.range.start), BigInt(density.range.end)];
  const scale = scaleLinear([0, Number(end - start)], [MARGIN, width - MARGIN]).clamp(true);
  const x = (position: bigint) => scale(Number(position - start));
  const middle = (height - LABEL_HEIGHT) / 2 + 3;

  function bars(counts: number[], direction: 1 | -1): string {
    const length = scaleSqrt([0, Math.max(...counts)], [1, middle - BAND_HEIGHT / 2 - 6]);
    const edge = (bucket: number) => scale(bucket * Number(density.bucket_size));
    const y = middle + direction * (BAND_HEIGHT / 2 + 1);
    const bar = (count: number, bucket: number) =>
      `M${edge(bucket)},${y} v${direction * length(count)} H${edge(bucket + 1)} V${y}Z`;
    return counts.map((count, bucket) => (count > 0 ? bar(count, bucket) : "")).join("");
  }

  const pointerX = (event: PointerEvent) => event.clientX - event.currentTarget.getBoundingClientRect().left;
  function finishDrag(): void {
    setDrag(undefined);
    if (!drag || Math.abs(drag[0] - drag[1]) < 3) return;
    const position = (pixel: number) => hex(start + BigInt(Math.round(scale.invert(pixel))));
    select({ from: position(Math.min(...drag)), to: position(Math.max(...drag)), entry: null });
  }

  const bands = (layout ? sectionsOf(layout) : []).flatMap((part) => {
    const extent = density.in_file_offsets ? part.inFile : part.inMemory;
    if (!extent) return [];
    const [left, right] = [x(extent.start), x(extent.start + BigInt(extent.size))];
    return right - left >= 0.5 ? { ...part, left, wide: right - left } : [];
  });
  return (
    <svg
      width={width}
      height={height}
      role="img"
      aria-label="Density of relocations over the address space"
      onPointerDown={(event) => {
        event.currentTarget.setPointerCapture(event.pointerId);
        setDrag([pointerX(event), pointerX(event)]);
      }}
      onPointerMove={(event) => drag && setDrag([drag[0], pointerX(event)])}
      onPointerUp={finishDrag}
    >
      <path className="axis" d={`M${MARGIN},${middle} H${width - MARGIN}`} />
      {bands.map(({ name, kind, left, wide }, index) => (
        <g key={index} className={`band ${kind}`}>
          <title>{printable(name)}</title>
          <rect x={left} y={middle - BAND_HEIGHT / 2} width={wide} height={BAND_HEIGHT} />
          {wide > name.length * 6.1 + 4 && (
            <text x={left + wide / 2} y={middle} textAnchor="middle">
              {printable(name)}
            </text>
          )}
        </g>
      ))}
      <path className="places" d={bars(density.counts, -1)} />
      <path className="targets" d={bars(density.target_counts, 1)} />
      {marked && <path className="marker" d={`M${x(BigInt(marked))},4 V${height - LABEL_HEIGHT}`} />}
      {drag && <rect className="brush" x={Math.min(...drag)} width={Math.abs(drag[0] - drag[1])} height={height} />}
      <text className="tick" x={MARGIN} y={height - 9}>
        {density.range.start}
      </text>
      <text className="tick" x={width / 2} y={height - 9} textAnchor="middle">
        drag to narrow
      </text>
      <text className="tick" x={width - MARGIN} y={height - 9} textAnchor="end">
        {density.range.end}
      </text>
    </svg>
  );
}
