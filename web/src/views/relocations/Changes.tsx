import { useMutation } from "@tanstack/react-query";
import { Redo2, Undo2, Upload, X } from "lucide-react";
import { DownloadButton } from "../../components/DownloadButton";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { describeEdit, dropEdit, importEdits, markSaved, travel, useEdits } from "../../edits";
import type { OpenFile } from "../../engine/OpenFile";
import { printable } from "../../format";
import { linkTo } from "../../router";
import { entrySelection } from "../../selection";

export function Changes({ file }: { file: OpenFile }) {
  const { list, outcome, undoable, redoable } = useEdits(file);
  const { mutate: attempt, error } = useMutation({ mutationFn: (action: () => Promise<void>) => action() });
  const undo = () => attempt(() => travel(file, "undoable"));
  const redo = () => attempt(() => travel(file, "redoable"));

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
    <Panel title="Changes" tools={tools} className="changes">
      {error && <Problem error={error} />}
      {list.length > 0 && (
        <>
          <ol className="scrolls" aria-label="Changes">
            {list.map((edit, index) => (
              <li key={index} className="row mono">
                <a
                  className="grow clipped"
                  href={linkTo("relocations", entrySelection(file, outcome?.changed[index]?.[0]))}
                >
                  <Name>{describeEdit(edit)}</Name>
                </a>
                <button
                  className="quiet"
                  aria-label={`Drop change ${index + 1}`}
                  onClick={() => attempt(() => dropEdit(file, edit))}
                >
                  <X size={13} />
                </button>
              </li>
            ))}
            {outcome?.notes.map((note) => (
              <li key={note} className="muted">
                {printable(note)}
              </li>
            ))}
          </ol>
          <div className="row downloads">
            <DownloadEdited file={file} />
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

export function DownloadEdited({ file }: { file: OpenFile }) {
  return (
    <DownloadButton
      primary
      name={`${file.name}.edited`}
      contents={() => file.ask("patched")}
      onSaved={() => markSaved(file)}
    >
      Edited file
    </DownloadButton>
  );
}
