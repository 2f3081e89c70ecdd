// What the user has brought or made. Everything else is either an answer from a worker or a part of the route.

import { create } from "zustand";
import type { FileRow, Inventory, ModuleNeeds, ProfileUse, Progress } from "#core";
import { editsOf, hasUnsavedEdits } from "./edits";
import { isCancellation } from "./engine/CoreWorker";
import { OpenFile } from "./engine/OpenFile";
import { queryClient } from "./engine/queryClient";
import { Report, Workspace } from "./engine/Workspace";
import { currentView, navigate, onReturnToSubject, setSubject, useRoute } from "./router";

export type Rewrite = "instrumented" | "optimized";

interface Session {
  workspace: Workspace;
  /** What the core makes of every file that was brought. */
  inventory: Inventory;
  /** Its files, by id. */
  rows: Map<string, FileRow>;
  /** The id of the ELF file that the views are about, and that file. */
  chosen?: string;
  original?: OpenFile;
  /** The latest outputs, by their original's id. */
  outputs: Record<Rewrite, Map<string, OpenFile>>;
  /** The chosen file's output that the views compare it with. */
  rewritten?: OpenFile;
  /** The ids of the files of the last drop, while there is something to say about them. */
  receipt?: string[];
  opening?: { label: string; progress?: Progress; cancel: () => void };
  /** Why the last action failed. */
  problem?: Error;
}

function emptySession(): Session {
  const inventory = { files: [], modules: [], revision: "" };
  const outputs = { instrumented: new Map(), optimized: new Map() };
  return { workspace: new Workspace(), inventory, rows: new Map(), outputs };
}

export const useSession = create<Session>(emptySession);

useSession.subscribe(({ chosen }) => setSubject(chosen));
onReturnToSubject((id, link) => void choose(id, link));

/** The chosen file, and those that have been edited, by id. */
const openFiles = new Map<string, OpenFile>();
/** The id of the debug file that each has been given. */
const lenders = new WeakMap<OpenFile, string | undefined>();
/** By module, or "" for all. They last until the recordings change. */
const reports = new Map<string, Report>();

/** All that is open of these files, or of all: the originals and their outputs. */
function openFilesOf(ids?: Set<string>): OpenFile[] {
  const all = [openFiles, ...Object.values(useSession.getState().outputs)].flatMap((files) => [...files]);
  return all.flatMap(([id, file]) => (ids?.has(id) === false ? [] : file));
}

addEventListener("beforeunload", (event) => {
  if (openFilesOf().some(hasUnsavedEdits)) event.preventDefault();
});

/** The file that the views show: the original, unless the route asks for the rewritten one. */
export function useShownFile(): OpenFile | undefined {
  const { original, rewritten } = useSession();
  return useRoute().params.file === "rewritten" ? (rewritten ?? original) : original;
}

/** The chosen file, and what the core knows of the module that it is. */
export function useChosen(): { row?: FileRow; module?: ModuleNeeds } {
  const { chosen = "", rows, inventory } = useSession();
  const row = rows.get(chosen);
  return { row, module: moduleOf(row, inventory) };
}

export function moduleOf(row: FileRow | undefined, { modules }: Inventory): ModuleNeeds | undefined {
  return modules.find(({ identity }) => identity === row?.module);
}

/** The file that lends `row` its names. */
export function debugFileOf(row: FileRow | undefined): FileRow | undefined {
  const { inventory, rows } = useSession.getState();
  const id = moduleOf(row, inventory)?.debug_file;
  return id === row?.id ? undefined : rows.get(id ?? "");
}

export function rowsWith(ids: string[]): FileRow[] {
  return ids.flatMap((id) => useSession.getState().rows.get(id) ?? []);
}

/** The file with this id, if the user has edited it. */
export function editedFile(id: string): OpenFile | undefined {
  const file = openFiles.get(id);
  return file && editsOf(file).list.length > 0 ? file : undefined;
}

export function reportOn(module?: string): Report {
  const report = reports.get(module ?? "") ?? new Report(useSession.getState().workspace, module);
  reports.set(module ?? "", report);
  return report;
}

/** Whether `id` is that of a report, as in the key of a cached answer. */
export function isReport(id: unknown): boolean {
  return [...reports.values()].some((report) => report.id === id);
}

let queue: Promise<unknown> = Promise.resolve();

/** Runs one action on the session at a time, and shows why it failed if it does. */
export function act(action: () => Promise<void>): Promise<void> {
  const done = queue
    .then(() => {
      useSession.setState({ problem: undefined });
      return action();
    })
    .catch((error: unknown) => {
      if (!isCancellation(error)) useSession.setState({ problem: error as Error });
    })
    .finally(() => useSession.setState({ opening: undefined }));
  queue = done;
  return done;
}

/** Follows every change to the workspace. */
export async function refreshInventory(): Promise<void> {
  const { workspace, inventory: before } = useSession.getState();
  const inventory = await workspace.ask("inventory");
  if (inventory.revision !== before.revision) reports.clear();
  useSession.setState({ inventory, rows: new Map(inventory.files.map((row) => [row.id, row])) });
  void queryClient.invalidateQueries({ queryKey: [workspace.id] });
  const { original, chosen = "", rows } = useSession.getState();
  if (original) await lendNames(original, rows.get(chosen));
}

async function lendNames(file: OpenFile, row: FileRow | undefined): Promise<void> {
  const debugFile = debugFileOf(row);
  if (lenders.get(file) === debugFile?.id) return;
  lenders.set(file, debugFile?.id);
  await file.change("setDebugFile", debugFile && (await useSession.getState().workspace.snapshot(debugFile)));
}

/** Makes an ELF file the one that the views are about, and goes to `link`. The one before keeps its edits and outputs. */
export async function openRow(row: FileRow, link?: string): Promise<void> {
  const { workspace, chosen = "", original } = useSession.getState();
  if (row.id !== chosen) {
    const file = openFiles.get(row.id) ?? new OpenFile(await workspace.snapshot(row));
    const opening = { label: `Opening ${row.name}`, cancel: () => file.interrupt() };
    useSession.setState({ opening });
    await file
      .open((progress) => useSession.setState((now) => ({ opening: now.opening && { ...opening, progress } })))
      .catch((error: unknown) => {
        file.interrupt();
        throw isCancellation(error) ? error : new Error(`${row.label}: ${(error as Error).message}`);
      });
    for (const left of openFilesOf(new Set([chosen]))) left.interrupt();
    if (original && editsOf(original).list.length + editsOf(original).redoable.length === 0) openFiles.delete(chosen);
    openFiles.set(row.id, file);
    useSession.setState(({ outputs }) => ({ chosen: row.id, original: file, rewritten: outputOf(row.id, outputs) }));
  }
  // The user may have changed the view while the file opened.
  navigate(link ?? `#/${currentView()}`);
  const { original: shown } = useSession.getState();
  if (shown) await lendNames(shown, row);
}

export function choose(id: string, link?: string): Promise<void> {
  return act(async () => {
    for (const row of rowsWith([id])) await openRow(row, link);
  });
}

function outputOf(id: string, { instrumented, optimized }: Session["outputs"]): OpenFile | undefined {
  return optimized.get(id) ?? instrumented.get(id);
}

/** Asks first, if there are edits that would be lost. */
export function mayDiscard(files: OpenFile[]): boolean {
  const names = files.filter(hasUnsavedEdits).map(({ name }) => name);
  return names.length === 0 || confirm(`Your edits of ${names.join(", ")} have not been downloaded. Discard them?`);
}

/** Puts `made` in the place of the outputs of that kind for the files `replaced`. */
export function setOutputs(kind: Rewrite, made: Map<string, OpenFile>, replaced: string[]): void {
  const { outputs: before, chosen = "" } = useSession.getState();
  for (const id of replaced) before[kind].get(id)?.close();
  const outputs = {
    ...before,
    [kind]: new Map([...[...before[kind]].filter(([id]) => !replaced.includes(id)), ...made]),
  };
  useSession.setState({ outputs, rewritten: outputs[kind].get(chosen) ?? outputOf(chosen, outputs) });
}

export function compareWith(kind: Rewrite): void {
  useSession.setState(({ outputs, chosen = "", rewritten }) => ({ rewritten: outputs[kind].get(chosen) ?? rewritten }));
}

export function setUse({ id }: FileRow, usage: ProfileUse): Promise<void> {
  return act(async () => {
    await useSession.getState().workspace.change("setUse", id, usage);
    await refreshInventory();
  });
}

export function removeFiles(removed: FileRow[]): Promise<void> {
  return act(async () => {
    const { workspace, inventory, chosen = "" } = useSession.getState();
    const asked = new Set(removed.map(({ id }) => id));
    const ids = new Set(
      inventory.files.flatMap(({ id, archive = "" }) => (asked.has(id) || asked.has(archive) ? id : [])),
    );
    const open = openFilesOf(ids);
    if (!mayDiscard(open)) return;
    for (const file of open) file.close();
    for (const files of [openFiles, ...Object.values(useSession.getState().outputs)])
      ids.forEach((id) => files.delete(id));
    if (ids.has(chosen)) useSession.setState({ chosen: undefined, original: undefined, rewritten: undefined });
    if (ids.size === inventory.files.length) {
      workspace.close();
      useSession.setState(emptySession(), true);
      return;
    }
    await workspace.change("remove", [...ids]);
    await refreshInventory();
    const next = useSession.getState().inventory.files.find(({ is_elf }) => is_elf);
    if (next && ids.has(chosen)) await openRow(next);
  });
}
