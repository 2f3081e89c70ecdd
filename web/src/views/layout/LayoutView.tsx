import type { Layout, SectionRow, SegmentRow } from "#core";
import { Choice } from "../../components/Choice";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatSize, hex } from "../../format";
import { selection, useRoute } from "../../router";
import { select, useSelected, within } from "../../selection";
import { useSession } from "../../session";
import { LayoutMap } from "./LayoutMap";
import { Locator } from "./Locator";
import { kindOfSection, kindOfSegment } from "./parts";
import "./layout.css";

type Row = SectionRow | SegmentRow;

const sizeOf = ({ file_size, memory_size }: Row) => Math.max(file_size, memory_size);

const PLACE_COLUMNS: Column<Row>[] = [
  { title: "Flags", width: "6ch", cell: ({ flags }) => flags },
  { title: "Offset", width: "10.25ch", align: "right", cell: ({ offset }) => offset },
  { title: "Address", width: ADDRESS_WIDTH, align: "right", cell: ({ address }) => <Name>{address}</Name> },
  {
    title: "Size",
    width: "8ch",
    align: "right",
    cell: (row) => (
      <span title={`${formatCount(row.file_size)} bytes in the file, ${formatCount(row.memory_size)} in memory`}>
        {formatSize(sizeOf(row))}
      </span>
    ),
  },
];

const SECTION_COLUMNS: Column<SectionRow>[] = [
  {
    title: "Section",
    width: "2fr",
    cell: (row) => (
      <span className={`swatch ${kindOfSection(row)}`}>
        <Name>{row.name}</Name>
      </span>
    ),
  },
  { title: "Type", width: "1fr", cell: ({ type }) => <Name>{type}</Name> },
  ...PLACE_COLUMNS,
];

const SEGMENT_COLUMNS: Column<SegmentRow>[] = [
  {
    title: "Segment",
    width: "1fr",
    cell: (row) => (
      <span className={`swatch ${row.type === "LOAD" ? kindOfSegment(row) : "unloaded"}`}>{row.type}</span>
    ),
  },
  ...PLACE_COLUMNS,
  { title: "Align", width: "8ch", align: "right", cell: ({ align }) => hex(align) },
];

export function LayoutView({ file }: { file: OpenFile }) {
  const { original = file, rewritten } = useSession();
  const comparing = useRoute().params.list === "compare" && rewritten;
  const layout = useAnswer(comparing ? original : file, "layout", []);
  return (
    <Loaded answer={layout}>
      {(parts) =>
        comparing ? (
          <div className="columns grow">
            <LayoutMap title="Before" file={original} layout={parts} />
            <After file={rewritten} before={parts} />
          </div>
        ) : (
          <div className="columns grow">
            <LayoutMap title="Map" file={file} layout={parts} />
            <div className="stack layout-side">
              <Locator file={file} />
              <PartTable file={file} layout={parts} canCompare={rewritten !== undefined} />
            </div>
          </div>
        )
      }
    </Loaded>
  );
}

function After({ file, before }: { file: OpenFile; before: Layout }) {
  const close = <button onClick={() => select({ list: null })}>Close</button>;
  return (
    <Loaded answer={useAnswer(file, "layout", [])}>
      {(layout) => <LayoutMap title="After" file={file} layout={layout} before={before} extraTools={close} />}
    </Loaded>
  );
}

function PartTable({ file, layout, canCompare }: { file: OpenFile; layout: Layout; canCompare: boolean }) {
  const { list = layout.sections.length > 0 ? "sections" : "segments" } = useRoute().params;
  const selected = useSelected(file);
  const holdsSelection = ({ address, offset, file_size, memory_size }: Row) =>
    within(selected?.spot.address, address, memory_size) || within(selected?.spot.file_offset, offset, file_size);

  /** Segments overlap, so one that the selection fits exactly comes before one that merely holds it. */
  function table<R extends Row>(label: string, rows: R[], columns: Column<R>[]) {
    const exact = rows.findIndex((row) => holdsSelection(row) && sizeOf(row) === selected?.size);
    const index = exact >= 0 ? exact : rows.findIndex(holdsSelection);
    return (
      <VirtualTable
        key={label}
        label={label}
        rows={rows}
        columns={columns}
        selectedIndex={index >= 0 ? index : undefined}
        onSelect={(row, how) => sizeOf(row) > 0 && select(selection({ ...row, size: sizeOf(row) }), how)}
        empty="This file has none."
      />
    );
  }

  const tools = (
    <>
      {canCompare && <button onClick={() => select({ list: "compare" })}>Before and after</button>}
      <Choice
        label="List"
        value={list === "segments" ? list : "sections"}
        options={{ sections: "Sections", segments: "Segments" }}
        onChange={(chosen) => select({ list: chosen })}
      />
    </>
  );
  return (
    <Panel title="Headers" tools={tools} className="grow">
      {list === "segments"
        ? table("Segments", layout.segments, SEGMENT_COLUMNS)
        : table("Sections", layout.sections, SECTION_COLUMNS)}
    </Panel>
  );
}
