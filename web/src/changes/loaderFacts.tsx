import { Pencil, Plus, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Edit, LoaderView, Summary } from "#core";
import { addEdits, revise } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { printable } from "../format";
import { act } from "../session";
import { EditDialog, EditForm, SelectField, TextField } from "./EditDialog";

const PENCIL = <Pencil size={13} />;

const shown = (text?: string) => (text ? <code>{printable(text)}</code> : <span className="muted">none</span>);

/** What the file asks of the loader after the edits, each with its buttons. A damaged file has only its summary. */
export function loaderFacts(file: OpenFile, summary: Summary, view?: LoaderView): Record<string, ReactNode> {
  const { interpreter, soname, needed } = view ?? summary;
  const isDynamic = view?.can_need_libraries === true;
  const change = (title: string, label: string, value: string, edit: (text: string) => Edit, icon = PENCIL) =>
    view && (
      <EditDialog title={title} button={icon} isQuiet>
        {(close) => (
          <NameForm label={label} value={value} apply={(text) => addEdits(file, [edit(text)])} close={close} />
        )}
      </EditDialog>
    );
  const libraries = needed.map((library, index) => (
    <div key={index}>
      {shown(library)}
      {change(`Replace ${library}`, "Library", library, (to) => ({ op: "replace-needed", from: library, to }))}
      {view && (
        <button
          className="inline"
          aria-label={`Do not need ${printable(library)}`}
          onClick={() => void act(() => addEdits(file, [{ op: "remove-needed", library }]))}
        >
          <X size={13} />
        </button>
      )}
    </div>
  ));
  const plus = (
    <>
      <Plus size={13} /> Add a library
    </>
  );
  return {
    Interpreter: interpreter && (
      <>
        {shown(interpreter)}
        {change("Change the interpreter", "Path", interpreter, (path) => ({ op: "set-interpreter", path }))}
      </>
    ),
    "Library name": (soname !== undefined || (isDynamic && !interpreter)) && (
      <>
        {shown(soname)}
        {change("Change the library name", "Name", soname ?? "", (name) => ({ op: "set-soname", name }))}
      </>
    ),
    Needs: (isDynamic || needed.length > 0) && (
      <>
        {libraries}
        {isDynamic && change("Add a library", "Library", "", (library) => ({ op: "add-needed", library }), plus)}
      </>
    ),
    "Run path": isDynamic && (
      <>
        {shown(view.run_path)} {view.is_rpath && <span className="tag">DT_RPATH</span>}
        <EditDialog title="Change the run path" button={PENCIL} isQuiet>
          {(close) => <RunPathForm file={file} view={view} close={close} />}
        </EditDialog>
      </>
    ),
  };
}

function NameForm(props: { label: string; value: string; apply: (text: string) => Promise<void>; close: () => void }) {
  const [text, setText] = useState(props.value);
  return (
    <EditForm apply={() => props.apply(text.trim())} close={props.close}>
      <TextField label={props.label} value={text} onChange={setText} required pattern=".*\S.*" />
    </EditForm>
  );
}

function RunPathForm({ file, view, close }: { file: OpenFile; view: LoaderView; close: () => void }) {
  const [text, setText] = useState(view.run_path ?? "");
  const [tag, setTag] = useState(view.is_rpath ? "DT_RPATH" : "DT_RUNPATH");
  const path = text.trim();
  const edits: Edit[] = [path ? { op: "set-rpath", path } : { op: "remove-rpath" }];
  if (path && tag === "DT_RPATH") edits.push({ op: "force-rpath" });
  // The form holds the whole run path, so it takes the place of all earlier edits of that.
  const apply = () => revise(file, (list) => [...list.filter(({ op }) => !op.endsWith("-rpath")), ...edits]);
  return (
    <EditForm apply={apply} close={close}>
      <TextField label="Folders" value={text} onChange={setText} placeholder="$ORIGIN/lib:/opt/lib" />
      <p className="muted">Libraries are sought in these folders, joined by colons. Leave it empty for none.</p>
      <SelectField
        label="Searched"
        value={tag}
        options={[
          ["DT_RUNPATH", "after LD_LIBRARY_PATH (DT_RUNPATH)"],
          ["DT_RPATH", "before it, for libraries too (DT_RPATH)"],
        ]}
        onChange={setTag}
      />
    </EditForm>
  );
}
