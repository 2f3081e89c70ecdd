import { Plus } from "lucide-react";
import type { RelocationDetail } from "#core";
import { Facts } from "../../components/Facts";
import { Instruction } from "../../components/Instruction";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SpotLink, useSpotLinks } from "../../components/SpotLink";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { hexBytes, printable } from "../../format";
import { linkWith, selection } from "../../router";
import { linkToUsers, select } from "../../selection";
import { EditForm } from "./EditForm";

/** The selected relocation, explained and editable. */
export function EntryPanel({ file, id }: { file: OpenFile; id?: number }) {
  const answer = useAnswer(file, "relocation", id === undefined ? undefined : [id]);
  // An edit, or the undoing of one, can take the selected entry away.
  const isGone = answer.error?.message === "there is no such relocation";
  if (id === undefined || isGone) {
    return (
      <Panel title="New entry" className="grow entry">
        <p className="muted padded grow">
          {isGone && "That entry is removed. "}Select a relocation to see how it is worked out, and to edit it. Or add
          one:
        </p>
        <EditForm file={file} />
      </Panel>
    );
  }
  const add = (
    <button className="quiet" aria-label="New entry" title="New entry" onClick={() => select({ entry: null })}>
      <Plus size={16} />
    </button>
  );
  return (
    <Panel title={<Name>{answer.data?.row.type ?? "Entry"}</Name>} tools={add} className="grow entry">
      <Loaded answer={answer}>
        {(entry) => (
          <>
            <Explanation file={file} entry={entry} />
            <EditForm key={entry.row.id} file={file} entry={entry} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function Explanation({ file, entry }: { file: OpenFile; entry: RelocationDetail }) {
  const { row, info, place, bytes, instruction, record_offset, result } = entry;
  const linkToSpot = useSpotLinks(file);
  // Code names a slot of a linked file. In an object file it names the symbol.
  const usedAs = place.address ?? row.target?.symbol ?? row.symbol;
  const table = <Name>{`${row.table} (${row.encoding})`}</Name>;
  return (
    <div className="stack padded scrolls grow" tabIndex={0} role="group" aria-label="Selected relocation">
      <Facts
        facts={{
          Place: <SpotLink link={linkToSpot} spot={place} />,
          Target: row.target ? (
            <SpotLink link={linkToSpot} spot={row.target} />
          ) : (
            row.symbol && <Name>{row.demangled ?? row.symbol}</Name>
          ),
          Version: row.version && <Name>{row.version}</Name>,
          Bytes: bytes.length > 0 && hexBytes(bytes),
          Code: instruction && <Instruction text={instruction} />,
          Uses: usedAs && <a href={linkToUsers(usedAs)}>Who uses this?</a>,
          Table: record_offset ? <a href={linkWith(selection({ offset: record_offset }))}>{table}</a> : table,
        }}
      />
      {info.formula && (
        <div className="formula">
          <p>
            <strong>{info.formula}</strong>
            {entry.filled_in !== info.formula && ` = ${printable(entry.filled_in)}`}
            {result && result !== entry.filled_in && ` = ${printable(result)}`}
          </p>
          <Facts
            facts={Object.fromEntries(
              entry.terms.map(({ name, meaning, value }) => [
                name,
                <>
                  {value && `${printable(value)} `}
                  <span className="meaning">{meaning}</span>
                </>,
              ]),
            )}
          />
        </div>
      )}
    </div>
  );
}
