// The profiles that the user has dropped. The core counts each run once, whichever files hold it.

import type { ProfileOutline, ProfileSide } from "#core";

/** A file that the core has recognised as a profile. */
export type FoundProfile = ProfileOutline & { origin: File };

export interface DroppedProfile {
  id: number;
  /** The file on disk, which the browser refuses to read once it has changed. */
  origin: File;
  /** Its contents when it was dropped, without the room that its program had yet to count in. */
  contents: Blob;
  /** The file name that its program had. */
  program?: string;
  side: ProfileSide | "off";
}

let lastId = 0;

/**
 * `earlier` with `found` added. A file that has changed on disk takes the place of its earlier state, which stays at
 * hand as a baseline. Profiles of version 1 rely on that, as nothing in them says which runs they share.
 */
export async function withProfiles(earlier: DroppedProfile[], found: FoundProfile[]): Promise<DroppedProfile[]> {
  const isKnown = ({ name, size, lastModified }: File) =>
    earlier.some(({ origin }) => origin.name === name && origin.size === size && origin.lastModified === lastModified);
  const fresh = found.filter(({ origin }) => !isKnown(origin));
  const kept = earlier.map(async (profile): Promise<DroppedProfile> => {
    const cameAgain = profile.side === "current" && fresh.some(({ origin }) => origin.name === profile.origin.name);
    return cameAgain && !(await isUnchanged(profile.origin)) ? { ...profile, side: "off" } : profile;
  });
  const added = fresh.map(async ({ origin, program, useful_size }): Promise<DroppedProfile> => ({
    id: ++lastId,
    origin,
    program,
    contents: await copyOf(origin, useful_size),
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

async function copyOf(file: File, size: number): Promise<Blob> {
  try {
    return await new Response(file.slice(0, size).stream()).blob();
  } catch (cause) {
    throw new Error(`${file.name} could not be read. If its program is still running, drop a copy of it.`, { cause });
  }
}
