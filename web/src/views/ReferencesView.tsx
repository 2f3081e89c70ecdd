import type { Reference } from "#core";
import { Instruction } from "../components/Instruction";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { SearchBox } from "../components/SearchBox";
import { useSpotLinks } from "../components/SpotLink";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../components/VirtualTable";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { plural, printable } from "../format";
import { navigate, useRoute } from "../router";
import { select, spotSelection, usePositions, useSelected } from "../selection";

/** The code and data that use what the search box names, or else the selection. */
export function ReferencesView({ file }: { file: OpenFile }) {
  const { find, of } = useRoute().params;
  const selected = usePositions(file).positionOf(useSelected(file)?.spot);
  const text = find ?? of ?? selected;
  const { data, error, isPlaceholderData } = useAnswer(file, "references", text ? [text, 0, 0] : undefined);
  const linkToSpot = useSpotLinks(file);
  const linkOf = ({ spot, size }: Reference) => linkToSpot(spot, size);

  const columns: Column<Reference>[] = [
    { title: "Position", width: ADDRESS_WIDTH, align: "right", cell: ({ address }) => address },
    {
      title: "In",
      width: "1fr",
      cell: (row) => (
        <a href={linkOf(row)}>
          <Name>{row.function ?? (row.spot.symbol ? row.spot.label : (row.spot.section ?? row.address))}</Name>
        </a>
      ),
    },
    { title: "Kind", width: "16ch", cell: ({ kind, through }) => (through ? `${kind}, by ${through}` : kind) },
    {
      title: "Instruction",
      width: "1fr",
      cell: ({ instruction }) => instruction && <Instruction text={instruction} />,
    },
  ];
  const title =
    data && !isPlaceholderData ? <Name>{`${plural(data.total, "reference")} to ${data.subject}`}</Name> : "References";
  return (
    <Panel title={title} tools={<SearchBox label="Name, address or string" />} className="grow">
      {text && data && !isPlaceholderData ? (
        <VirtualTable
          key={text}
          label="References"
          rows={{
            key: [file.id, "reference rows", text],
            async fetch(start, count) {
              const { total, references } = await file.ask("references", text, start, count);
              return { total, rows: references };
            },
          }}
          columns={columns}
          // The selection moves on to the row, and what was asked about has to stay.
          onSelect={({ spot, size }, how) => select({ ...spotSelection(spot, size), of: find ? null : text }, how)}
          onActivate={(row) => navigate(linkOf(row))}
          empty="Nothing in this file refers to it."
        />
      ) : (
        <p className="placeholder" aria-busy={text && !error ? true : undefined}>
          {error
            ? printable(error.message)
            : text
              ? "Reading the code…"
              : "Name a function, variable or import, give an address, or type part of a string, to see what uses it."}
        </p>
      )}
    </Panel>
  );
}
