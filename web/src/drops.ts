// A drop adds to the workspace, and never discards anything. The core says what each file is; here we only choose where
// the user is taken to see it.

import type { FileRow, Progress } from "#core";
import { cancellation } from "./engine/CoreWorker";
import type { Brought } from "./engine/Workspace";
import { formatCount } from "./format";
import { currentView, linkTo, navigate } from "./router";
import { act, moduleOf, openRow, refreshInventory, rowsWith, useSession } from "./session";

/** What is opened first, of the ELF files in one drop. Among equals it is the largest. */
const PREFERENCE: FileRow["class"][] = ["program", "library", "object", "rewritten", "other", "debug-file"];
const PROGRESS_STEPS = 100;

/** A picked file has its folders only if a folder was picked. */
export function takeFiles(files: File[]): Promise<void> {
  return take(files.map((file) => ({ file, path: file.webkitRelativePath || file.name })));
}

/** Drops are taken in the order that they were made, however long it takes to list a folder. */
export function take(brought: Brought[] | Promise<Brought[]>, firstView?: string): Promise<void> {
  return act(async () => {
    useSession.setState({ receipt: undefined });
    const ids = await add(await brought);
    const dropped = useSession
      .getState()
      .inventory.files.filter(({ id, archive = "" }) => ids.has(id) || ids.has(archive));
    try {
      await show(dropped, firstView);
    } finally {
      const isPlain = dropped.length === 1 && dropped[0]?.id === useSession.getState().chosen;
      // The Files view says it all, but should not hide a refusal in a long list.
      const isListed = currentView() === "files" && dropped.every(({ standing }) => standing === "taken");
      if (!isPlain && !isListed && !firstView) useSession.setState({ receipt: dropped.map(({ id }) => id) });
    }
  });
}

async function add(brought: Brought[]): Promise<Set<string>> {
  const { workspace } = useSession.getState();
  const [ids, stopping] = [new Set<string>(), new AbortController()];
  const cancel = () => {
    stopping.abort(cancellation());
    workspace.interrupt();
  };
  try {
    for (const [done, item] of brought.entries()) {
      stopping.signal.throwIfAborted();
      const label = brought.length > 1 ? `Reading ${formatCount(brought.length)} files` : `Opening ${item.path}`;
      const show = (progress?: Progress) => useSession.setState({ opening: { label, progress, cancel } });
      if (done % Math.ceil(brought.length / PROGRESS_STEPS) === 0)
        show({ stage: label, done, total: brought.length > 1 ? brought.length : 0 });
      const onProgress = (progress: Progress) => useSession.getState().opening?.cancel === cancel && show(progress);
      ids.add(await workspace.take(item, brought.length > 1 ? undefined : onProgress));
    }
  } finally {
    await refreshInventory();
  }
  return ids;
}

export function isRecording(row: FileRow): boolean {
  return row.class === "profile" || row.class === "samples";
}

/** An object file that is not a member of an archive. */
export function isLooseObject(row: FileRow): boolean {
  return row.class === "object" && row.archive === undefined;
}

/** Whether `row` is taken as code to add to `chosen`, and so is not shown in its place. */
export function isOfferedTo(row: FileRow, chosen: FileRow | undefined): boolean {
  const isChangeable = chosen && ["program", "library"].includes(chosen.class) && chosen.unfit === undefined;
  return isLooseObject(row) && isChangeable === true;
}

async function show(dropped: FileRow[], firstView?: string): Promise<void> {
  const { inventory, chosen = "", rows } = useSession.getState();
  // An .fdata file of a stripped program is refused until the debug file comes, so Optimize is still the place for it.
  const mayYetFit = (row: FileRow) => dropped.length === 1 && row.name.endsWith(".fdata");
  const recordings = dropped.filter(
    (row) => row.class === "profile" || (isRecording(row) && (row.standing !== "refused" || mayYetFit(row))),
  );
  const target = targetOf(dropped, rows.get(chosen));
  if (!target || (target.id === chosen && recordings.length === 0 && !firstView)) return;

  const isNew = target.id !== chosen;
  const module = moduleOf(target, inventory);
  const modules = new Set(dropped.flatMap((row) => (isRecording(row) ? row.belongs_to : (row.module ?? []))));
  const counted = inventory.modules.filter(({ identity, is_counted }) => is_counted && modules.has(identity));
  const hasCounts = recordings.some((row) => row.class === "profile") || (isNew && module?.is_counted);
  const hasSamples = (isNew ? rowsWith(module?.recordings ?? []) : recordings).some((row) => row.is_perf_data);
  let view = modules.size > 1 ? "files" : "overview";
  if (hasCounts || hasSamples) view = !isNew && currentView() === "optimize" ? "optimize" : "profile";
  else if (recordings.length > 0 || module?.recordings.length) view = "optimize";

  if (isNew || firstView)
    await openRow(target, `#/${firstView ?? view}${view === "profile" && counted.length > 1 ? "?scope=all" : ""}`);
  else if (view === "profile" && !hasCounts) navigate(linkTo(view, { of: "samples" }));
  else if (view !== currentView())
    navigate(linkTo(view, { scope: view === "profile" && counted.length > 1 ? "all" : null }));
}

/** The file to show after a drop: the one that recordings came for, or else a new one that is worth the user's place. */
function targetOf(dropped: FileRow[], chosen: FileRow | undefined): FileRow | undefined {
  const { inventory } = useSession.getState();
  const hasRecordings = (row?: FileRow) => Boolean(moduleOf(row, inventory)?.recordings.length);
  const elves = dropped.filter((row) => row.is_elf && !isOfferedTo(row, chosen));
  const recorded = new Set(dropped.filter(isRecording).flatMap(({ belongs_to }) => belongs_to));
  const named = rowsWith(inventory.modules.flatMap(({ identity, file }) => (recorded.has(identity) ? file : [])));
  const subjects = [...elves.filter(hasRecordings), ...named];
  if (subjects.length > 0) return subjects.some(({ module }) => module === chosen?.module) ? chosen : best(subjects);

  const first = best(elves);
  if (!chosen || !first) return chosen ?? first;
  const isWhole = first.module !== undefined && first.unfit === undefined;
  const onlyLendsNames = first.class === "debug-file" || (isWhole && first.belongs_to.includes(chosen.module ?? ""));
  return !onlyLendsNames && (isWhole || !hasRecordings(chosen)) ? first : chosen;
}

function best(rows: FileRow[]): FileRow | undefined {
  const isSecondary = (row: FileRow) => row.unfit !== undefined || row.belongs_to.length > 0;
  const rank = (row: FileRow) => PREFERENCE.indexOf(row.class) + (isSecondary(row) ? PREFERENCE.length : 0);
  return rows.toSorted((one, other) => rank(one) - rank(other) || other.size - one.size)[0];
}
