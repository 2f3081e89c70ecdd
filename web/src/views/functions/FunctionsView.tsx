import { useMemo } from "react";
import type { CodeFunction } from "#core";
import { FunctionName } from "../../components/FunctionName";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatSize } from "../../format";
import { useRoute } from "../../router";
import { select, usePositions, useSelected } from "../../selection";
import { reportOn, useChosen, useSession } from "../../session";
import { Listing } from "./Listing";
import "./functions.css";

const COLUMNS: Column<CodeFunction>[] = [
  { title: "Name", width: "1fr", cell: ({ name, hint }) => <FunctionName name={name} hint={hint} /> },
  {
    title: "Size",
    width: "8ch",
    align: "right",
    cell: ({ size }) => <span className="muted">{formatSize(size)}</span>,
  },
];

/** A trace of some functions numbers only those, so its ids go before those that a trace of all would give. */
function useIdColumn(file: OpenFile): Column<CodeFunction> {
  const { module } = useChosen();
  const isCounted = useSession(({ original }) => original === file) && module?.is_counted;
  const traced = useAnswer(reportOn(module?.identity), "tracedAddresses", isCounted ? [] : undefined).data;
  const ids = useMemo(() => new Map(traced?.map((address, index) => [address, index + 1])), [traced]);
  const idOf = ({ id, position }: CodeFunction) => (ids.size > 0 || (isCounted && !traced) ? ids.get(position) : id);
  return { title: "Id", width: "6ch", align: "right", cell: (row) => <span className="muted">{idOf(row)}</span> };
}

export function FunctionsView({ file }: { file: OpenFile }) {
  const { find = "", at, offset } = useRoute().params;
  const summary = useAnswer(file, "summary", []).data;
  const { positionOf, atPosition } = usePositions(file);
  const idColumn = useIdColumn(file);

  const selected = positionOf(useSelected(file)?.spot);
  const main = useAnswer(file, "locate", [{ text: "main" }]);
  const first = useAnswer(file, "functions", [find, 0, 1]).data;
  const usual = main.isPending
    ? undefined
    : (positionOf(main.data?.[0]?.spot) ?? summary?.entry ?? first?.rows[0]?.position);
  const position = (at ?? offset) ? selected : usual;

  const holder = useAnswer(file, "functionAt", position ? [position] : undefined);
  // Asking by the function's start lets every selection within it share one listing.
  const start = holder.data === null ? position : holder.data?.position;
  const selectedIndex = useAnswer(file, "rowOfFunction", start ? [find, start] : undefined).data;

  return (
    <div className="columns grow">
      <Panel
        title={`${formatCount(first?.total ?? 0)} ${find ? "found" : "in all"}`}
        tools={<SearchBox label="Find a function" />}
        className="function-list"
      >
        <VirtualTable
          label="Functions"
          rows={{
            key: [file.id, "function rows", find],
            fetch: (from, count) => file.ask("functions", find, from, count),
          }}
          columns={first?.analysed === false ? COLUMNS : [idColumn, ...COLUMNS]}
          selectedIndex={selectedIndex}
          onSelect={(row, how) => select(atPosition(row.position, row.size), how)}
          onActivate={() => document.querySelector<HTMLElement>(".listing [role=grid]")?.focus()}
        />
      </Panel>
      <Listing file={file} start={start} selected={selected} atPosition={atPosition} />
    </div>
  );
}
