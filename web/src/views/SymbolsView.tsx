import type { SymbolRow } from "#core";
import { Choice } from "../components/Choice";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { SearchBox } from "../components/SearchBox";
import { useSpotLinks } from "../components/SpotLink";
import { type Column, VirtualTable } from "../components/VirtualTable";
import type { OpenFile } from "../engine/OpenFile";
import { formatCount } from "../format";
import { linkTo, navigate, selection, useRoute } from "../router";
import { select, spotSelection } from "../selection";

export function SymbolsView({ file }: { file: OpenFile }) {
  const { find = "", only } = useRoute().params;
  const query = { text: find, only_functions: only === "functions" };
  const linkToSpot = useSpotLinks(file);
  const linkOf = ({ spot, size, name }: SymbolRow) =>
    spot ? linkToSpot(spot, size) : linkTo("relocations", { find: name });

  const columns: Column<SymbolRow>[] = [
    {
      title: "Name",
      width: "1fr",
      cell: (row) => (
        <>
          {row.name && (
            <a href={linkOf(row)}>
              <Name>{row.demangled ?? row.name}</Name>
            </a>
          )}
          <span className="muted">
            <Name>{row.version && `@${row.version}`}</Name>
          </span>
        </>
      ),
    },
    { title: "Value", width: "12ch", align: "right", cell: ({ defined, value }) => defined && value },
    { title: "Size", width: "9ch", align: "right", cell: ({ size }) => size > 0 && formatCount(size) },
    { title: "Type", width: "9ch", cell: ({ type }) => type },
    { title: "Binding", width: "8ch", cell: ({ binding }) => binding },
    {
      title: "Section",
      width: "16ch",
      cell: ({ defined, spot }) => (defined ? <Name>{spot?.section}</Name> : "(import)"),
    },
    { title: "Table", width: "15ch", cell: ({ dynamic, index }) => `${dynamic ? ".dynsym" : ".symtab"} ${index}` },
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
        onSelect={({ spot, size }, how) => select(spot ? spotSelection(spot, size) : selection({}), how)}
        onActivate={(row) => navigate(linkOf(row))}
      />
    </Panel>
  );
}
