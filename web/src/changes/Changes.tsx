import { useMutation } from "@tanstack/react-query";
import { Redo2, Undo2, Upload, X } from "lucide-react";
import type { Edit } from "#core";
import { Commands } from "../components/Commands";
import { DownloadButton } from "../components/DownloadButton";
import { FilePicker } from "../components/FilePicker";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { Problem } from "../components/Problem";
import { describeEdit, dropEdit, importEdits, markSaved, travel, useEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { formatCount, printable } from "../format";
import { linkTo, selection } from "../router";
import { entrySelection, showing } from "../selection";
import { useIsSample } from "./SampleChange";
import "./changes.css";

/** The edits of a file, wherever they were made. Unless it `staysInSight`, it appears with the first of them. */
export function Changes({ file, staysInSight }: { file: OpenFile; staysInSight?: boolean }) {
  const { list, outcome, undoable, redoable } = useEdits(file);
  const { mutate: attempt, error } = useMutation({ mutationFn: (action: () => Promise<void>) => action() });
  const undo = () => attempt(() => travel(file, "undoable"));
  const redo = () => attempt(() => travel(file, "redoable"));
  const hasSampleLog = useIsSample(file) && list.some(({ op }) => op === "log-calls");
  if (!staysInSight && undoable.length + redoable.length === 0) return null;

  const edited = `${file.name}.edited`;
  const tools = (
    <>
      <button className="quiet" aria-label="Undo" disabled={undoable.length === 0} onClick={undo}>
        <Undo2 size={16} />
      </button>
      <button className="quiet" aria-label="Redo" disabled={redoable.length === 0} onClick={redo}>
        <Redo2 size={16} />
      </button>
      <FilePicker className="quiet" onPick={([json]) => json && attempt(() => importEdits(file, json))}>
        <Upload size={15} />
        Import
      </FilePicker>
    </>
  );
  return (
    <Panel
      title={
        <>
          Changes <span className="muted">{list.length > 0 && formatCount(list.length)}</span>
        </>
      }
      tools={tools}
      className="changes"
    >
      {error && <Problem error={error} />}
      {list.length > 0 && (
        <>
          <ol className="scrolls" aria-label="Changes">
            {outcome?.notes.map((note) => (
              <li key={note} className="note">
                {printable(note)}
              </li>
            ))}
            {list.map((edit, index) => (
              <li key={index} className="row mono">
                <ChangeLink
                  file={file}
                  edit={edit}
                  place={outcome?.places[index]}
                  entry={outcome?.changed[index]?.[0]}
                />
                <button
                  className="quiet"
                  aria-label={`Drop change ${index + 1}`}
                  onClick={() => attempt(() => dropEdit(file, edit))}
                >
                  <X size={13} />
                </button>
              </li>
            ))}
          </ol>
          <div className="row downloads">
            {hasSampleLog && !staysInSight && <Commands lines={[`chmod +x ${edited}`, `./${edited} 'factorial(5)'`]} />}
            <DownloadButton primary name={edited} contents={() => file.ask("patched")} onSaved={() => markSaved(file)}>
              Edited file
            </DownloadButton>
            <DownloadButton
              name={`${file.name}.edits.json`}
              onSaved={() => markSaved(file)}
              contents={async () => `${JSON.stringify(await file.ask("editList"), null, 2)}\n`}
            >
              Edit list
            </DownloadButton>
          </div>
        </>
      )}
    </Panel>
  );
}

/** `place` is the address that the edit concerns, and `entry` the first relocation that it changed. */
function ChangeLink({ file, edit, place, entry }: { file: OpenFile; edit: Edit; place?: string; entry?: number }) {
  const holder = useAnswer(file, "functionAt", place ? [place] : undefined).data;
  const named = "function" in edit && holder?.position === edit.function ? { ...edit, function: holder.name } : edit;
  const text = <Name>{describeEdit(named)}</Name>;
  const size = edit.op === "set-bytes" ? edit.bytes.length / 2 : undefined;
  const link = place
    ? linkTo(holder ? "functions" : "layout", { ...showing(file), ...selection({ address: place, size }) })
    : entry !== undefined && linkTo("relocations", { ...showing(file), ...entrySelection(file, entry) });
  return link ? (
    <a className="grow clipped" href={link}>
      {text}
    </a>
  ) : (
    <span className="grow clipped">{text}</span>
  );
}
