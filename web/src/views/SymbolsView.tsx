import { useState } from "react";
import type { SymbolRow } from "#core";
import { FunctionActions } from "../changes/FunctionActions";
import { Choice } from "../components/Choice";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { SearchBox } from "../components/SearchBox";
import { useSpotLinks } from "../components/SpotLink";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../components/VirtualTable";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { formatCount } from "../format";
import { navigate, selection, useRoute } from "../router";
import { linkToUsers, select, spotSelection } from "../selection";

function versioned(name: string, { version, is_default_version }: SymbolRow): string {
  return version ? `${name}${is_default_version ? "@@" : "@"}${version}` : name;
}

/** Several local symbols may share a name, so those go by their address. */
function usersOf(row: SymbolRow): string {
  const address = row.binding === "LOCAL" ? row.spot?.address : undefined;
  return linkToUsers(address ?? versioned(row.name, row), row.spot ? spotSelection(row.spot, row.size) : selection({}));
}

/** What an edit calls the symbol, if it may be a function. An import's version is given only to tell it from another. */
function useChangeTarget(file: OpenFile, row: SymbolRow | undefined): string | undefined {
  const canChange = useAnswer(file, "unfit", []).data === null;
  const namesakes = useAnswer(file, "symbols", row && !row.defined ? [{ text: row.name }, 0, 1000] : undefined);
  if (!row || !canChange) return undefined;
  if (row.defined) return row.type === "FUNC" ? row.spot?.address : undefined;
  if (!["FUNC", "NOTYPE"].includes(row.type)) return undefined;
  const hasTwin = namesakes.data?.rows.some((it) => it.dynamic && it.name === row.name && it.version !== row.version);
  return hasTwin && row.dynamic ? versioned(row.name, row) : row.name;
}

export function SymbolsView({ file }: { file: OpenFile }) {
  const { find = "", only } = useRoute().params;
  const query = { text: find, only_functions: only === "functions" };
  const linkToSpot = useSpotLinks(file);
  const linkOf = (row: SymbolRow) => (row.spot ? linkToSpot(row.spot, row.size) : usersOf(row));
  // An import has no place in the file, so the route cannot select it.
  const [picked, setPicked] = useState<SymbolRow>();
  const target = useChangeTarget(file, picked);

  const columns: Column<SymbolRow>[] = [
    {
      title: "Name",
      width: "1fr",
      cell: (row) =>
        row.name && (
          <a href={linkOf(row)}>
            <Name>{versioned(row.demangled ?? row.name, row)}</Name>
          </a>
        ),
    },
    {
      title: "Value",
      width: ADDRESS_WIDTH,
      align: "right",
      cell: ({ defined, value }) => defined && <Name>{value}</Name>,
    },
    { title: "Size", width: "9ch", align: "right", cell: ({ size }) => size > 0 && formatCount(size) },
    { title: "Type", width: "9ch", cell: ({ type }) => <Name>{type}</Name> },
    { title: "Binding", width: "8ch", cell: ({ binding }) => <Name>{binding}</Name> },
    {
      title: "Visibility",
      width: "9.25ch",
      cell: ({ visibility }) => <span className={visibility === "DEFAULT" ? "muted" : undefined}>{visibility}</span>,
    },
    {
      title: "Section",
      width: "13ch",
      cell: ({ defined, section }) => (defined ? <Name>{section}</Name> : "(import)"),
    },
    { title: "Table", width: "15ch", cell: ({ dynamic, index }) => `${dynamic ? ".dynsym" : ".symtab"} ${index}` },
    {
      title: "Uses",
      width: "4.5ch",
      cell: (row) =>
        row.name &&
        row.type !== "FILE" && (
          <a href={usersOf(row)} title="Who uses this?">
            find
          </a>
        ),
    },
  ];
  const tools = (
    <>
      <Choice
        label="Symbols to list"
        value={query.only_functions ? "functions" : "all"}
        options={{ all: "All", functions: "Functions" }}
        onChange={(kind) => select({ only: kind })}
      />
      <SearchBox label="Filter symbols" />
    </>
  );
  return (
    <Panel title="Symbols" tools={tools} className="grow">
      <VirtualTable
        label="Symbols"
        rows={{
          key: [file.id, "symbol rows", query],
          fetch: (start, count) => file.ask("symbols", query, start, count),
        }}
        columns={columns}
        onSelect={(row, how) => {
          setPicked(row);
          select(row.spot ? spotSelection(row.spot, row.size) : selection({}), how);
        }}
        onActivate={(row) => navigate(linkOf(row))}
      />
      {picked && target && (
        <div className="actions">
          <FunctionActions file={file} target={target} name={picked.demangled ?? picked.name} />
        </div>
      )}
    </Panel>
  );
}
