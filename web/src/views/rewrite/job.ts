// A rewrite of some modules, each in a worker of its own, into one download.

import { proxy, type Remote } from "comlink";
import { create } from "zustand";
import type { FileRow, Progress } from "#core";
import { isCancellation, runJob } from "../../engine/CoreWorker";
import { changedError, hasChanged, isChangedError } from "../../engine/disk";
import { checkSize } from "../../engine/limits";
import { OpenFile } from "../../engine/OpenFile";
import type { Input, OnProgress, WorkerApi } from "../../engine/worker";
import { formatCount, safeFileName } from "../../format";
import { editedFile, mayDiscard, type Rewrite, setOutputs, useSession } from "../../session";
import { assemble, type Download } from "./assemble";
import type { Recipe } from "./recipe";

/** Each may take gigabytes. */
const MOST_WORKERS = 4;

/** One module's share of a job. */
export interface Task {
  row: FileRow;
  input: Input;
  /** The file with the user's edits made. */
  edited?: Blob;
  /** Whether it is one of a tree's files, which the core may choose to leave as it is. */
  isMember: boolean;
  onProgress: OnProgress;
}

type Work<Summary> = (api: Remote<WorkerApi>, task: Task) => Promise<{ summary: Summary; output: Blob; copyMap: Blob }>;

/** What became of a module: an output, or the reason why it stays as it is. */
export type Outcome<Summary> = { row: FileRow } & (
  { summary: Summary; output: OpenFile; refusal?: never } | { summary?: never; output?: never; refusal: string }
);

export interface Result<Summary> {
  recipe: Recipe;
  outcomes: Outcome<Summary>[];
  download: Download;
}

interface Attempt<Summary> {
  /** The ids of the files in whose view it shows. */
  subjects: string[];
  running?: { progress?: Progress; cancel: () => void };
  error?: Error;
  result?: Result<Summary>;
}

export type JobState<Summary> = Omit<Attempt<Summary>, "subjects">;

/**
 * A kind of rewrite: a hook for its state as the chosen file sees it, and a function that starts it. The state lives
 * outside React, so a job goes on while the user looks elsewhere. A result stays until a later one takes its place.
 */
export function createJob<Summary>(kind: Rewrite) {
  const useAttempts = create<{ latest?: Attempt<Summary>; finished: Attempt<Summary>[] }>(() => ({ finished: [] }));

  useSession.subscribe(({ rows }, before) => {
    if (rows === before.rows) return;
    const isWanted = ({ subjects }: Attempt<Summary>) => subjects.some((id) => rows.has(id));
    const { latest, finished } = useAttempts.getState();
    if (latest && !isWanted(latest)) latest.running?.cancel();
    useAttempts.setState({
      latest: latest && isWanted(latest) ? latest : undefined,
      finished: finished.filter(isWanted),
    });
  });

  function useJob(): JobState<Summary> {
    const { latest, finished } = useAttempts();
    const chosen = useSession((session) => session.chosen) ?? "";
    return {
      running: latest?.running,
      error: latest?.subjects.includes(chosen) ? latest.error : undefined,
      result: finished.find(({ subjects }) => subjects.includes(chosen))?.result,
    };
  }

  async function start(rows: FileRow[], recipe: Recipe, work: Work<Summary>): Promise<void> {
    const subjects = [useSession.getState().chosen ?? "", ...rows.map(({ id }) => id)];
    const replaced = useAttempts.getState().finished.filter((old) => old.subjects.some((id) => subjects.includes(id)));
    const earlier = replaced.flatMap(({ result }) => result?.outcomes ?? []);
    const mayReplace = () => mayDiscard(earlier.flatMap(({ output }) => output ?? []));

    const stopping = new AbortController();
    const cancel = () => stopping.abort();
    const report = (progress?: Progress) => {
      if (!stopping.signal.aborted) useAttempts.setState({ latest: { subjects, running: { progress, cancel } } });
    };
    report();
    let error: Error | undefined;
    try {
      const outcomes = await rewriteAll(kind, rows, work, report, stopping.signal);
      const outputs = new Map(outcomes.flatMap(({ row, output }) => (output ? [[row.id, output] as const] : [])));
      if (outputs.size === 0)
        throw new Error(`Nothing was rewritten. ${rows[0]?.label ?? ""}: ${outcomes[0]?.refusal ?? ""}`);
      report({ stage: "Packing the download", done: 0, total: 0 });
      const download = await assemble(kind, outcomes, stopping.signal);
      // The question comes last, as the old outputs can be edited while the job runs.
      if (!mayReplace()) return;
      setOutputs(
        kind,
        outputs,
        earlier.map(({ row }) => row.id),
      );
      useAttempts.setState(({ finished }) => ({
        finished: [
          { subjects, result: { recipe, outcomes, download } },
          ...finished.filter((old) => !replaced.includes(old)),
        ],
      }));
    } catch (thrown) {
      if (!isCancellation(thrown)) error = thrown as Error;
    } finally {
      cancel();
      useAttempts.setState({ latest: { subjects, error } });
    }
  }

  return { useJob, start };
}

async function rewriteAll<Summary>(
  kind: Rewrite,
  rows: FileRow[],
  work: Work<Summary>,
  report: OnProgress,
  signal: AbortSignal,
): Promise<Outcome<Summary>[]> {
  const isAlone = rows.length === 1;
  const outcomes = new Map<FileRow, Outcome<Summary>>();
  const sizeOf = (some: Iterable<FileRow>) => [...some].reduce((sum, { size }) => sum + size, 0);
  // The largest first, so that none is left to run alone at the end.
  const waiting = rows.toSorted((one, other) => one.size - other.size);

  async function workOn(): Promise<void> {
    for (let row; (row = waiting.pop());) {
      const stage = `${formatCount(outcomes.size)} of ${formatCount(rows.length)} modules are done`;
      if (!isAlone) report({ stage, done: sizeOf(outcomes.keys()), total: sizeOf(rows) });
      try {
        const onProgress = proxy(isAlone ? (progress: Progress) => report(progress) : () => undefined);
        const task = { ...(await inputsOf(row)), row, isMember: !isAlone || row.member !== undefined, onProgress };
        const { summary, output, copyMap } = await runJob((api) => work(api, task), signal);
        outcomes.set(row, {
          row,
          summary,
          output: new OpenFile(new File([output], `${safeFileName(row.name)}.${kind}`), copyMap),
        });
      } catch (error) {
        if (isAlone || isCancellation(error) || isChangedError(error)) throw error;
        outcomes.set(row, { row, refusal: (error as Error).message });
      }
    }
  }

  await Promise.all(Array.from({ length: Math.min(navigator.hardwareConcurrency, MOST_WORKERS) }, workOn));
  return rows.flatMap((row) => outcomes.get(row) ?? []);
}

/** A user who has rebuilt a file means the new build, so the copy that the workspace holds will not do. */
async function inputsOf(row: FileRow): Promise<Pick<Task, "input" | "edited">> {
  const { workspace, rows } = useSession.getState();
  checkSize(row.name, row.size, "rewrite");
  const [own, container] = [row, rows.get(row.archive ?? "")].map((it) => it && workspace.original(it));
  const onDisk = own ?? container;
  if (onDisk && (await hasChanged(onDisk))) throw changedError(onDisk);
  const input = own ? { file: own, digest: row.digest } : { file: await workspace.snapshot(row) };
  return { input, edited: await editedFile(row.id)?.ask("patched") };
}
