// The user's own code: the functions that dropped object files offer to the file that is shown.

import { skipToken, useQuery } from "@tanstack/react-query";
import { useId, useState } from "react";
import type { Edit, FileRow } from "#core";
import { FilePicker } from "../components/FilePicker";
import { Problem } from "../components/Problem";
import { isLooseObject, takeFiles } from "../drops";
import { addEdits, addWithObject, useEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { plural, printable } from "../format";
import { linkTo } from "../router";
import { act, useSession } from "../session";
import { SelectField, TextField } from "./EditDialog";

const MOST_NAMED = 8;
const MOST_SUGGESTED = 20;

function useOffer(file: OpenFile, row: FileRow | undefined) {
  const { workspace } = useSession();
  return useQuery({
    queryKey: [file.id, "offer", row?.id],
    queryFn: row ? async () => file.ask("offerObject", row.path, await workspace.snapshot(row)) : skipToken,
  });
}

/**
 * Form fields that choose a function of an object, or else one of the file or an import. They start with one that is
 * named after `namesake`, such as `my_f` for `f`.
 */
export function useNewCode(file: OpenFile, label: string, namesake?: string) {
  const { files } = useSession().inventory;
  const objects = files.filter(isLooseObject);
  const [source, setSource] = useState<string>();
  // An earlier build has a mark in its label.
  const row = objects.find(({ id, label, path }) => (source === undefined ? label === path : id === source));
  const { data: offer, error } = useOffer(file, row);

  const [text, setText] = useState("");
  const offered = offer?.functions ?? [];
  const usual = offered.find((it) => namesake && `_${it}`.endsWith(`_${namesake}`)) ?? offered[0] ?? "";
  const name = row ? (offered.includes(text) ? text : usual) : text.trim();
  const query = { text: name, only_functions: true };
  const similar = useAnswer(file, "symbols", !row && name ? [query, 0, MOST_SUGGESTED] : undefined).data?.rows;
  const suggestions = useId();

  async function pick(picked: File[]): Promise<void> {
    await takeFiles(picked);
    const { receipt, inventory } = useSession.getState();
    setSource(inventory.files.find((it) => isLooseObject(it) && receipt?.includes(it.id))?.id ?? source);
  }

  async function apply(edit: Edit): Promise<void> {
    if (!row) return addEdits(file, [edit]);
    if (!offer?.functions.length) throw new Error(`${row.label} offers no function. A static one does not count.`);
    return addWithObject(file, offer, edit);
  }

  const fields = (
    <>
      <div className="row code-source">
        <SelectField
          label="Take it from"
          value={row?.id ?? ""}
          options={[...objects.map((it): [string, string] => [it.id, it.label]), ["", "this file or its imports"]]}
          onChange={setSource}
        />
        <FilePicker onPick={pick}>Add an object…</FilePicker>
      </div>
      {objects.length === 0 && (
        <p className="muted">
          To use your own code, drop what <code>cc -O2 -fPIC -c</code> makes of it.
        </p>
      )}
      {error && <Problem error={error} />}
      {offer && <SelectField label={label} value={name} options={offer.functions} onChange={setText} />}
      {!row && <TextField label={label} value={text} onChange={setText} list={suggestions} required />}
      <datalist id={suggestions}>
        {[...new Set(similar?.map((symbol) => symbol.name))].map((symbol) => (
          <option key={symbol} value={symbol} />
        ))}
      </datalist>
    </>
  );
  return { fields, name, offer, apply };
}

/** What a dropped object has for `file`. It can also be linked in as it is, for its constructors or another object. */
export function ObjectOffer({ file, row, onDone }: { file: OpenFile; row: FileRow; onDone: () => void }) {
  const { data: offer, error } = useOffer(file, row);
  const held = useEdits(file)
    .list.filter((edit) => edit.op === "add-object")
    .find(({ path }) => path === row.path);
  if (error) return <p className="object-offer muted">It cannot be linked in: {printable(error.message)}</p>;
  if (offer?.edit.op !== "add-object") return null;

  const { functions, edit } = offer;
  const isStale = held !== undefined && held.data !== edit.data;
  return (
    <div className="object-offer stack">
      <p>
        It offers {plural(functions.length, "function")} to {printable(file.name)}
        {functions.length > 0 && ": "}
        <code>{printable(functions.slice(0, MOST_NAMED).join(", "))}</code>
        {functions.length > MOST_NAMED && ", …"}
      </p>
      {isStale && <p className="callout warning">The changes still hold another build of it.</p>}
      <div className="row">
        <a className="grow" href={linkTo("functions", { file: null })} onClick={onDone}>
          Pick a function to replace
        </a>
        {(!held || isStale) && (
          <button onClick={() => void act(() => addEdits(file, [edit])).then(onDone)}>
            {isStale ? "Use this build" : "Link it in"}
          </button>
        )}
      </div>
    </div>
  );
}
