// Makes one download of a job's outputs: a lone file as it is, an archive's members in a copy of that archive, and
// anything else in a tar, which unlike a download keeps names and execute bits.

import type { FileRow } from "#core";
import { isRecording } from "../../drops";
import { editsOf } from "../../edits";
import { runJob } from "../../engine/CoreWorker";
import { checkSize } from "../../engine/limits";
import type { OpenFile } from "../../engine/OpenFile";
import { safeFileName } from "../../format";
import { type Rewrite, useSession } from "../../session";

export interface Download {
  file: File;
  /** Where each rewritten module is once the download is unpacked. A lone file has no such list. */
  unpacked?: { row: FileRow; path: string }[];
  warnings: string[];
}

const FOLDER_WARNING =
  "A browser sees neither the links nor the modes in a folder. If this one depends on them, drop a tar of it instead.";

export async function assemble(
  kind: Rewrite,
  outcomes: { row: FileRow; output?: OpenFile }[],
  signal?: AbortSignal,
): Promise<Download> {
  const { workspace, inventory } = useSession.getState();
  const made: { row: FileRow; file: File }[] = [];
  for (const { row, output } of outcomes) if (output) made.push({ row, file: await withEdits(output) });
  const [only] = made;
  if (only && outcomes.length === 1 && only.row.member === undefined) return { file: only.file, warnings: [] };

  const loose = made.filter(({ row }) => row.member === undefined);
  const files = new Map(loose.map(({ row, file }) => [row.label, file]));
  const warnings: string[] = [];
  for (const archive of inventory.files.filter((row) => row.class === "archive")) {
    const members = made.filter(({ row }) => row.archive === archive.id);
    const file = workspace.original(archive);
    if (!file || members.length === 0) continue;
    const numbered = members.map(({ row, file }): [number, Blob] => [row.member ?? 0, file]);
    const copy = await runJob((api) => api.replace({ file, digest: archive.digest }, numbered), signal);
    warnings.push(...copy.warnings);
    if (members.length === made.length) {
      const unpacked = members.map(({ row }) => ({ row, path: row.path.slice(archive.path.length + 1) }));
      return { file: new File([copy.output], copyName(archive.name, kind)), unpacked, warnings };
    }
    files.set(archive.label, new File([copy.output], archive.name));
  }
  if (files.size !== loose.length + new Set(made.flatMap(({ row }) => row.archive ?? [])).size) {
    throw new Error("The archive that these modules came from has been removed.");
  }

  // A program may need any file of its folder.
  const folders = new Set(loose.flatMap(({ row }) => row.folder ?? []));
  for (const row of inventory.files.filter(({ folder = "", label, path }) => folders.has(folder) && label === path)) {
    const file = workspace.original(row);
    if (file && !isRecording(row) && !files.has(row.path)) files.set(row.path, file);
  }
  checkSize(
    "The download",
    [...files.values()].reduce((sum, { size }) => sum + size, 0),
    "pack",
  );
  const [name = "modules"] = folders.size === 1 ? folders : [];
  return {
    file: new File([await runJob((api) => api.pack([...files]), signal)], `${safeFileName(name)}.${kind}.tar`),
    unpacked: loose.map(({ row }) => ({ row, path: row.label })),
    warnings: folders.size > 0 ? [...warnings, FOLDER_WARNING] : warnings,
  };
}

async function withEdits(output: OpenFile): Promise<File> {
  return editsOf(output).list.length > 0 ? new File([await output.ask("patched")], output.name) : output.source;
}

/** pip reads a wheel's version and platform from its name, so that stays. */
function copyName(name: string, kind: Rewrite): string {
  return safeFileName(name.endsWith(".whl") ? name : name.replace(/((\.tar)?\.[a-z]\w*)?$/i, `.${kind}$&`));
}
