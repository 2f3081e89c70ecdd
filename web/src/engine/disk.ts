// A `File` is only a reference to the disk, and browsers refuse to read one that has changed since it was dropped.

import { transfer } from "comlink";

const CHANGED = "Changed";

export function changedError(file: Blob): Error {
  const name = file instanceof File ? file.name : "The file";
  const message = `${name} has changed on disk, or is gone. Open it again; if a program is still writing it, open a copy.`;
  return Object.assign(new Error(message), { name: CHANGED });
}

export function isChangedError(error: unknown): boolean {
  return error instanceof Error && error.name === CHANGED;
}

/** Workers have the page read for them: in WebKit, one that a `file://` page started cannot read a Blob. */
export async function readPiece(file: Blob, start: number, end: number): Promise<ArrayBuffer> {
  const piece = await file
    .slice(start, end)
    .arrayBuffer()
    .catch(() => undefined);
  if (piece?.byteLength !== Math.min(end, file.size) - start) throw changedError(file);
  return transfer(piece, [piece]);
}

export function hasChanged(file: Blob): Promise<boolean> {
  return readPiece(file, 0, 1).then(
    () => false,
    () => true,
  );
}
