// The selection is a range of bytes, named in the route by its address or else its file offset. Every view may set it,
// and every view shows it in its own way.

import type { Spot } from "#core";
import type { OpenFile } from "./engine/OpenFile";
import { useAnswer } from "./engine/useAnswer";
import { linkTo, linkWith, navigate, type Params, selection, useRoute } from "./router";
import { useSession } from "./session";

export interface Selected {
  spot: Spot;
  size: number;
}

export function useSelected(file: OpenFile): Selected | undefined {
  const { at, offset, size } = useRoute().params;
  const text = at ?? offset;
  const readings = useAnswer(file, "locate", text ? [{ text }] : undefined).data;
  const spot = readings?.find(({ kind }) => kind === (at ? "address" : "offset"))?.spot;
  return spot && { spot, size: Math.max(Math.trunc(Number(size)) || 1, 1) };
}

export function spotSelection(spot: Spot, size?: number): Params {
  return selection({ address: spot.address, offset: spot.file_offset, size });
}

/** The parameter that makes `file` the shown one, for views that show two files at once. */
export function showing(file: OpenFile): Params {
  return { file: file === useSession.getState().rewritten ? "rewritten" : null };
}

/** A relocation's id means another entry in another file, so the id of an output's entry names that output. */
function entrySuffix(file: OpenFile): string {
  return file === useSession.getState().original ? "" : `-of-${file.id}`;
}

/** The parameter that selects one of the relocations of `file`. */
export function entrySelection(file: OpenFile, id: number | undefined): Params {
  return { entry: id === undefined ? null : `${id}${entrySuffix(file)}` };
}

export function useSelectedEntry(file: OpenFile): number | undefined {
  const [, id, suffix] = /^(\d+)(.*)/.exec(useRoute().params.entry ?? "") ?? [];
  return suffix === entrySuffix(file) ? Number(id) : undefined;
}

/** A link to what uses a name or a position of the shown file. */
export function linkToUsers(text: string, params?: Params): string {
  return linkTo("references", { ...params, find: text });
}

/** Changes the route's parameters for a table's `onSelect`. */
export function select(params: Params, { stepping } = { stepping: false }): void {
  navigate(linkWith(params), { replace: stepping });
}

/** Whether `position` is one of the `size` bytes from `start`. Nothing is within a range that is absent. */
export function within(position: string | undefined, start: string | undefined, size: number): boolean {
  if (position === undefined || start === undefined) return false;
  const distance = BigInt(position) - BigInt(start);
  return distance >= 0 && distance < size;
}

/** Code and relocations go by position: an address, or in an object file, which has none, a file offset. */
export function usePositions(file: OpenFile) {
  const inObject = useAnswer(file, "summary", []).data?.kind === "object";
  return {
    positionOf: (spot?: Spot) => (inObject ? spot?.file_offset : spot?.address),
    atPosition: (position: string, size?: number) => selection({ [inObject ? "offset" : "address"]: position, size }),
  };
}
