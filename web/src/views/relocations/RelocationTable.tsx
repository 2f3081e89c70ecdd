import { X } from "lucide-react";
import type { RelocationColumn, RelocationOverview, RelocationQuery, RelocationRow } from "#core";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type LinkToSpot, SpotLink, useSpotLinks } from "../../components/SpotLink";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, printable } from "../../format";
import { currentVisit, linkTo, navigate, useRoute } from "../../router";
import { entrySelection, select, spotSelection } from "../../selection";
import { busiest } from "./Flows";

/** A menu of thousands of sections would stall the page; the rest are reached by the text filter or the pictures. */
const MOST_OPTIONS = 300;

/** Every type of one file starts alike, as `R_X86_64_`. */
const shortType = (type: string) => type.replace(/^R_(X86_64|[^_]+)_/, "");

interface Props {
  file: OpenFile;
  query: RelocationQuery;
  /** Of the whole file. */
  overview?: RelocationOverview;
  selectedId?: number;
}

export function RelocationTable({ file, query, overview, selectedId }: Props) {
  const linkToSpot = useSpotLinks(file);
  const total = useAnswer(file, "relocations", [query, 0, 0]).data?.total;
  const selectedIndex = useAnswer(
    file,
    "rowOfRelocation",
    selectedId === undefined ? undefined : [query, selectedId],
  ).data;
  const isFiltered = Object.values(query.filter ?? {}).some(Boolean);

  async function selectRow({ id }: RelocationRow, how: { stepping: boolean }) {
    const visit = currentVisit();
    const { place, info } = await file.ask("relocation", id);
    if (visit === currentVisit()) select({ ...entrySelection(file, id), ...spotSelection(place, info.width) }, how);
  }

  const tools = (
    <>
      {isFiltered && (
        <button
          className="quiet"
          aria-label="Clear the filters"
          title="Clear the filters"
          onClick={() => navigate(linkTo("relocations"))}
        >
          <X size={15} />
        </button>
      )}
      <Filter param="type" label="Type" names={overview?.types.map(({ name }) => name)} show={shortType} />
      <Filter param="section" label="Section" names={overview?.sections.map(({ name }) => name)} />
      <Filter param="target" label="Target" names={overview && busiest(overview.flows, "to")} />
      <SearchBox label="Symbol or address" />
    </>
  );
  const title =
    total === undefined ? "Entries" : isFiltered ? `${formatCount(total)} matching` : `${formatCount(total)} in all`;
  return (
    <Panel title={title} tools={tools} className="grow relocation-table">
      <VirtualTable
        label="Relocations"
        rows={{
          key: [file.id, "relocation rows", query],
          fetch: (start, count) => file.ask("relocations", query, start, count),
        }}
        columns={columnsFor(linkToSpot)}
        sort={{ column: query.sort ?? "offset", descending: query.descending ?? false }}
        onSort={({ column, descending }) => select({ sort: column, descending: descending ? 1 : null })}
        selectedIndex={selectedIndex}
        onSelect={(row, how) => void selectRow(row, how)}
        onActivate={({ target }) => target && navigate(linkToSpot(target))}
        rowClass={({ edited }) => (edited ? "edited" : undefined)}
        empty={
          query.filter?.about
            ? "No relocation changes these bytes or points at them."
            : isFiltered
              ? "Nothing matches."
              : "This file has no relocations."
        }
      />
    </Panel>
  );
}

function columnsFor(linkToSpot: LinkToSpot): Column<RelocationRow, RelocationColumn>[] {
  return [
    {
      title: "Offset",
      sortKey: "offset",
      width: ADDRESS_WIDTH,
      align: "right",
      cell: ({ offset }) => <Name>{offset}</Name>,
    },
    { title: "Section", sortKey: "section", width: "12ch", cell: ({ section }) => <Name>{section}</Name> },
    { title: "Type", sortKey: "type", width: "2fr", cell: ({ type }) => <span title={type}>{shortType(type)}</span> },
    {
      title: "Symbol",
      sortKey: "symbol",
      width: "3fr",
      cell: ({ demangled, symbol }) => <Name>{demangled ?? symbol}</Name>,
    },
    {
      title: "Addend",
      sortKey: "addend",
      width: ADDRESS_WIDTH,
      align: "right",
      cell: ({ addend }) => <Name>{addend}</Name>,
    },
    {
      title: "Target",
      sortKey: "target",
      width: "3fr",
      cell: ({ target }) => target && <SpotLink link={linkToSpot} spot={target} />,
    },
  ];
}

interface FilterProps {
  param: string;
  label: string;
  names?: string[];
  show?: (name: string) => string;
}

function Filter({ param, label, names = [], show = printable }: FilterProps) {
  const chosen = useRoute().params[param] ?? "";
  const options = new Set([...names.slice(0, MOST_OPTIONS), chosen].filter(Boolean));
  return (
    <select aria-label={label} value={chosen} onChange={({ target }) => select({ [param]: target.value })}>
      <option value="">{label}</option>
      {[...options].map((name) => (
        <option key={name} value={name}>
          {show(name)}
        </option>
      ))}
    </select>
  );
}
