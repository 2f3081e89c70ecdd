// The edits to each open file, with their history. The worker is always given the whole list, and checks it first.

import { create } from "zustand";
import type { Edit, EditOutcome, ObjectOffer } from "#core";
import type { OpenFile } from "./engine/OpenFile";

interface Edits {
  list: Edit[];
  outcome?: EditOutcome;
  /** The list when it was last downloaded. */
  saved?: Edit[];
  /** The lists that undo and redo lead to, the nearest last. */
  undoable: Edit[][];
  redoable: Edit[][];
}

const NO_EDITS: Edits = { list: [], undoable: [], redoable: [] };
export const useAllEdits = create<Record<number, Edits>>(() => ({}));
export const editsOf = (file: OpenFile) => useAllEdits.getState()[file.id] ?? NO_EDITS;

export function useEdits(file: OpenFile): Edits {
  return useAllEdits((all) => all[file.id] ?? NO_EDITS);
}

export function markSaved(file: OpenFile): void {
  const edits = editsOf(file);
  useAllEdits.setState({ [file.id]: { ...edits, saved: edits.list } });
}

export function hasUnsavedEdits(file: OpenFile | undefined): boolean {
  const { list, saved } = file ? editsOf(file) : NO_EDITS;
  return list.length > 0 && list !== saved;
}

let queue: Promise<unknown> = Promise.resolve();

/** Runs one step at a time, so that each starts from the list that the last one left. */
function update(file: OpenFile, step: (edits: Edits) => Promise<Edits>): Promise<void> {
  const done = queue.then(async () => useAllEdits.setState({ [file.id]: await step(editsOf(file)) }));
  queue = done.catch(() => undefined);
  return done;
}

export function revise(file: OpenFile, revision: (list: Edit[]) => Edit[]): Promise<void> {
  return update(file, async ({ list, undoable }) => {
    const revised = revision(list);
    return {
      list: revised,
      outcome: await file.change("setEdits", revised),
      undoable: [...undoable, list],
      redoable: [],
    };
  });
}

/** Two edits with the same subject are two tries at one thing, of which only the later is wanted. */
function subjectOf(edit: Edit): string | undefined {
  switch (edit.op) {
    case "return":
    case "log-calls":
      return `${edit.op} ${edit.function}`;
    case "set-branch":
      return `${edit.op} ${edit.address}`;
    case "add-object":
      return edit.path && `${edit.op} ${edit.path}`;
    case "replace-function":
      return `${edit.op} ${edit.function} ${edit.with}`;
    case "call-at":
      return `${edit.op} ${edit.address} ${edit.call}`;
    case "set-interpreter":
    case "set-soname":
      return edit.op;
    default:
      return undefined;
  }
}

function withEdit(list: Edit[], edit: Edit): Edit[] {
  const subject = subjectOf(edit);
  const earlier = subject ? list.findLastIndex((other) => subjectOf(other) === subject) : -1;
  return earlier < 0 ? [...list, edit] : list.with(earlier, edit);
}

/** Adds one step to the history, however many edits it takes. */
export function addEdits(file: OpenFile, edits: Edit[]): Promise<void> {
  return revise(file, (list) => edits.reduce(withEdit, list));
}

/** The functions of the objects that came into a list with an edit, and that leave it with the last to use them. */
const broughtAlong = new WeakMap<Edit, string[]>();

/** Adds an edit that uses a function of an object, and that object. */
export function addWithObject(file: OpenFile, offer: ObjectOffer, edit: Edit): Promise<void> {
  const object = { ...offer.edit };
  const earlier = editsOf(file).list.find((other) => subjectOf(other) === subjectOf(object));
  if (!earlier || broughtAlong.has(earlier)) broughtAlong.set(object, offer.functions);
  return addEdits(file, [object, edit]);
}

export function dropEdit(file: OpenFile, edit: Edit): Promise<void> {
  return revise(file, (list) => {
    const rest = list.filter((other) => other !== edit);
    const used = new Set(rest.flatMap((other) => ("with" in other ? other.with : "call" in other ? other.call : [])));
    return rest.filter((other) => broughtAlong.get(other)?.some((name) => used.has(name)) ?? true);
  });
}

export function importEdits(file: OpenFile, json: Blob): Promise<void> {
  return update(file, async ({ list, undoable }) => {
    const outcome = await file.change("importEdits", json);
    return { list: (await file.ask("editList")).edits, outcome, undoable: [...undoable, list], redoable: [] };
  });
}

/** Undoes or redoes one step, by taking a list from the history `from`. */
export function travel(file: OpenFile, from: "undoable" | "redoable"): Promise<void> {
  const to = from === "undoable" ? "redoable" : "undoable";
  return update(file, async (edits) => {
    const list = edits[from].at(-1);
    if (!list) return edits;
    const outcome = await file.change("setEdits", list);
    return { ...edits, list, outcome, [from]: edits[from].slice(0, -1), [to]: [...edits[to], edits.list] };
  });
}

export function describeEdit(edit: Edit): string {
  switch (edit.op) {
    case "set-addend":
      return `${edit.offset}: addend ${edit.addend}`;
    case "set-symbol":
      return `${edit.offset}: symbol ${edit.symbol}`;
    case "set-type":
      return `${edit.offset}: type ${edit.type}`;
    case "add":
      return `${edit.offset}: add ${edit.type}`;
    case "remove":
      return `${edit.offset}: remove`;
    case "point-at":
      return `${edit.offset}: point at ${edit.symbol}`;
    case "redirect-import":
      return `redirect ${edit.from} to ${edit.to}`;
    case "add-import":
      return `import ${edit.symbol}`;
    case "upgrade-call-graph":
      return "upgrade the call graph";
    case "return":
      return `${edit.function}: return ${edit.value ?? "at once"}`;
    case "set-branch":
      return `${edit.address}: ${edit.taken ? "always" : "never"} branch`;
    case "set-bytes":
      return `${edit.address}: bytes ${edit.bytes}`;
    case "log-calls":
      return `${edit.function}: log calls`;
    case "add-object":
      return `add ${edit.path ?? "an object"}`;
    case "replace-function":
      return `${edit.function}: replace with ${edit.with}${edit.original ? `, keep as ${edit.original}` : ""}`;
    case "call-at":
      return `${edit.address}: call ${edit.call}`;
    case "set-interpreter":
      return `interpreter ${edit.path}`;
    case "set-soname":
      return `soname ${edit.name}`;
    case "set-rpath":
      return `run path ${edit.path}`;
    case "add-rpath":
      return `add ${edit.path} to the run path`;
    case "remove-rpath":
      return "remove the run path";
    case "force-rpath":
      return "store the run path as DT_RPATH";
    case "add-needed":
      return `need ${edit.library}`;
    case "remove-needed":
      return `do not need ${edit.library}`;
    case "replace-needed":
      return `need ${edit.to} for ${edit.from}`;
    case "clear-symbol-version":
      return `${edit.symbol}: no version`;
    case "no-default-lib":
      return "skip the system's library folders";
    case "set-execstack":
      return "executable stack";
    case "clear-execstack":
      return "no executable stack";
    case "rename-dynamic-symbols":
      return `rename ${edit.names.map(([from, to]) => `${from} to ${to}`).join(", ")}`;
  }
}
