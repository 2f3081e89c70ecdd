// The profiles that the user has dropped. A program adds each run to the same file, so a file that is dropped again
// must take the place of its earlier self: adding the two would count the earlier runs twice.

import type { ProfileSide } from "#core";

const MAGICS = ["BWPROF", "BWPSET"];
const SET_HEADER_SIZE = 16;
const NAME_FIELD = { start: 72, end: 192 };

export interface DroppedProfile {
  id: number;
  /** The file on disk, which the browser refuses to read once it has changed. */
  origin: File;
  /** Its contents when it was dropped. */
  contents: Blob;
  /** The file name that its program had. */
  program?: string;
  side: ProfileSide | "off";
}

let lastId = 0;

export function startsLikeProfile(start: string): boolean {
  return MAGICS.some((magic) => start.startsWith(magic));
}

/** The file name that the profiled program had. */
export async function programNameOf(profile: File): Promise<string | undefined> {
  const skip = (await profile.slice(0, 6).text()) === MAGICS[1] ? SET_HEADER_SIZE : 0;
  return (await profile.slice(skip + NAME_FIELD.start, skip + NAME_FIELD.end).text()).split("\0")[0];
}

/** `earlier` with `files` added. A file's earlier state is switched off, and stays at hand as a baseline. */
export async function withProfiles(earlier: DroppedProfile[], files: File[]): Promise<DroppedProfile[]> {
  const isKnown = ({ name, size, lastModified }: File) =>
    earlier.some(({ origin }) => origin.name === name && origin.size === size && origin.lastModified === lastModified);
  const fresh = files.filter((file) => !isKnown(file));
  const kept = earlier.map(async (profile): Promise<DroppedProfile> => {
    const cameAgain = profile.side === "current" && fresh.some(({ name }) => name === profile.origin.name);
    return cameAgain && !(await isUnchanged(profile.origin)) ? { ...profile, side: "off" } : profile;
  });
  const added = fresh.map(async (origin): Promise<DroppedProfile> => ({
    id: ++lastId,
    origin,
    program: await programNameOf(origin),
    contents: await copyOf(origin),
    side: "current",
  }));
  return Promise.all([...kept, ...added]);
}

function isUnchanged(file: File): Promise<boolean> {
  return file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );
}

async function copyOf(file: File): Promise<Blob> {
  try {
    return await new Response(file.stream()).blob();
  } catch (cause) {
    throw new Error(`${file.name} could not be read. If its program is still running, drop a copy of it.`, { cause });
  }
}
