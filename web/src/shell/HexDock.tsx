import { ChevronDown, ChevronUp } from "lucide-react";
import { memo } from "react";
import { BytesAction } from "../changes/BytesAction";
import { useKeys } from "../components/useKeys";
import { Facts } from "../components/Facts";
import { Name } from "../components/Name";
import { useSpotLinks } from "../components/SpotLink";
import type { RemoteRows } from "../components/useRows";
import { type Column, VirtualTable } from "../components/VirtualTable";
import type { OpenFile } from "../engine/OpenFile";
import { hex, hexBytes, plural } from "../format";
import { linkTo, selection } from "../router";
import { linkToUsers, select, type Selected, usePositions, useSelected } from "../selection";
import { usePreferences } from "./preferences";
import "./HexDock.css";

const ROW_BYTES = 16;
/** The view scrolls through the three bands around the selection: the rows of a whole large file are too many. */
const BAND_BYTES = 1 << 20;

interface HexRow {
  offset: number;
  bytes: { value: number; changed: boolean }[];
}

/** The selection's names and bytes, below every view that can select some. */
export function HexDock({ file }: { file: OpenFile }) {
  const selected = useSelected(file);
  const hidden = usePreferences((preferences) => preferences.hexHidden);
  const toggle = () => usePreferences.setState({ hexHidden: !hidden });
  useKeys("h", toggle);
  const { address, file_offset: offset } = selected?.spot ?? {};
  return (
    <section className={`panel hex-dock ${hidden ? "closed" : ""}`} aria-label="Selection">
      <div className="hex-place">
        <button className="quiet" aria-expanded={!hidden} onClick={toggle}>
          {hidden ? <ChevronUp size={14} /> : <ChevronDown size={14} />}
          Bytes
        </button>
        <div className="row">
          <strong className="mono clipped">
            <Name>{selected?.spot.label}</Name>
          </strong>
          {selected && address && offset && (
            <BytesAction file={file} address={address} offset={offset} size={selected.size} />
          )}
        </div>
        {!hidden &&
          (selected ? (
            <Place file={file} {...selected} />
          ) : (
            <p className="muted">Select anything to see its bytes here.</p>
          ))}
      </div>
      {!hidden && <HexView file={file} from={selected?.spot.file_offset} size={selected?.size ?? 0} />}
    </section>
  );
}

function Place({ file, spot, size }: Selected & { file: OpenFile }) {
  const home = useSpotLinks(file)(spot, size);
  const position = usePositions(file).positionOf(spot);
  return (
    <div className="hex-facts">
      <Facts
        facts={{
          Address: spot.address && <code>{spot.address}</code>,
          Offset: <code>{spot.file_offset ?? "none: zero-filled"}</code>,
          Section: spot.section && (
            <code>
              <Name>{spot.section}</Name>
            </code>
          ),
          Size: size > 1 && <code>{plural(size, "byte")}</code>,
        }}
      />
      <div className="row">
        <a href={linkTo("layout")}>In the layout</a>
        {home.startsWith("#/functions") && <a href={home}>As code</a>}
        {position && <a href={linkTo("relocations", { about: position, bytes: size })}>Its relocations</a>}
        {position && <a href={linkToUsers(position)}>Who uses this?</a>}
      </div>
    </div>
  );
}

/** Memoised, as its hundreds of cells would otherwise be drawn again for each key typed into a filter. */
const HexView = memo(function HexView({ file, from, size }: { file: OpenFile; from?: string; size: number }) {
  const first = from === undefined ? undefined : Number(from);
  const start = Math.max(Math.floor((first ?? 0) / BAND_BYTES) - 1, 0) * BAND_BYTES;
  const isSelected = (offset: number) => first !== undefined && offset >= first && offset < first + size;

  const cells = (write: (value: number) => string) => (row: HexRow) =>
    row.bytes.map(({ value, changed }, index) => (
      <span
        key={index}
        className={`${isSelected(row.offset + index) ? "marked" : value === 0 ? "muted" : ""} ${changed ? "changed" : ""}`}
        onClick={(event) => {
          event.stopPropagation();
          select(selection({ offset: hex(row.offset + index) }));
        }}
      >
        {write(value)}
      </span>
    ));
  const columns: Column<HexRow>[] = [
    {
      title: "Offset",
      width: "10.25ch",
      align: "right",
      cell: ({ offset }) => <span className="muted">{hex(offset)}</span>,
    },
    { title: "Hex", width: "49ch", cell: (row) => <span className="hex-bytes">{cells(asHex)(row)}</span> },
    { title: "Text", width: "17ch", cell: cells(asText) },
  ];
  return (
    <VirtualTable
      label="Bytes"
      rows={hexRows(file, start)}
      columns={columns}
      selectedIndex={first === undefined ? undefined : Math.floor((first - start) / ROW_BYTES)}
      onSelect={({ offset }, how) => select(selection({ offset: hex(offset) }), how)}
    />
  );
});

const asHex = (value: number) => hexBytes([value]);
const asText = (value: number) => (value >= 0x20 && value < 0x7f ? String.fromCharCode(value) : "·");

function hexRows(file: OpenFile, bandStart: number): RemoteRows<HexRow> {
  return {
    key: [file.id, "hex", bandStart],
    async fetch(firstRow, count) {
      const start = bandStart + firstRow * ROW_BYTES;
      const { bytes, changed } = await file.ask("hex", hex(start), count * ROW_BYTES);
      const all = bytes.map((value, index) => ({ value, changed: changed.includes(index) }));
      return {
        total: Math.ceil(Math.min(file.source.size - bandStart, 3 * BAND_BYTES) / ROW_BYTES),
        rows: Array.from({ length: Math.ceil(all.length / ROW_BYTES) }, (_, row) => ({
          offset: start + row * ROW_BYTES,
          bytes: all.slice(row * ROW_BYTES, (row + 1) * ROW_BYTES),
        })),
      };
    },
  };
}
