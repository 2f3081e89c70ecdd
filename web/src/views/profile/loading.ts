// Keeps the worker's sums in step with the dropped profiles and debug files.

import { useEffect } from "react";
import { create } from "zustand";
import type { OpenFile } from "../../engine/OpenFile";
import { useSession } from "../../session";
import type { DroppedProfile } from "./dropped";

export interface LoadedProfiles {
  file: OpenFile;
  profiles: DroppedProfile[];
  debugFiles: File[];
  /** Profiles of other programs or builds. */
  foreign: Set<DroppedProfile>;
  /** Why a profile or a debug file was refused, with its name. */
  refusals: Map<DroppedProfile | File, string>;
  /** Why the profiles cannot be counted together. */
  conflict?: string;
}

const useLatest = create<{ loaded?: LoadedProfiles }>(() => ({}));
/** Two loads at once would add the same profile twice. */
let queue = Promise.resolve();

/** Undefined while the worker's sums are not those of the session. */
export function useLoadedProfiles(file: OpenFile): LoadedProfiles | undefined {
  const { profiles, debugFiles } = useSession();
  const { loaded } = useLatest();
  useEffect(() => {
    queue = queue.then(() => load(file));
  }, [file, profiles, debugFiles]);
  return isCurrent(loaded, file) ? loaded : undefined;
}

function isCurrent(loaded: LoadedProfiles | undefined, file: OpenFile): boolean {
  const { profiles, debugFiles } = useSession.getState();
  return loaded?.file === file && loaded.profiles === profiles && loaded.debugFiles === debugFiles;
}

async function load(file: OpenFile): Promise<void> {
  const { loaded: before } = useLatest.getState();
  if (isCurrent(before, file)) return;
  const { profiles, debugFiles } = useSession.getState();
  const loaded: LoadedProfiles = { file, profiles, debugFiles, foreign: new Set(), refusals: new Map() };
  const refuse = (what: DroppedProfile | File, name: string) => (error: unknown) => {
    loaded.refusals.set(what, `${name}: ${(error as Error).message}`);
  };

  await file.change("clearProfiles").catch(refuse(file.source, file.name));
  for (const debugFile of debugFiles) {
    await file.change("addDebugFile", debugFile).catch(refuse(debugFile, debugFile.name));
  }
  for (const profile of profiles) {
    if (profile.side === "off") continue;
    await file
      .change("addProfile", profile.contents, profile.side, profile.origin.name)
      .then((isOurs) => isOurs || loaded.foreign.add(profile), refuse(profile, profile.origin.name));
  }
  await file.ask("checkProfiles").catch((error: unknown) => (loaded.conflict = (error as Error).message));
  useLatest.setState({ loaded });
}

/** The profiles that make up one side's sum. */
export function summed(loaded: LoadedProfiles, side: DroppedProfile["side"]): DroppedProfile[] {
  const counts = (profile: DroppedProfile) => !loaded.foreign.has(profile) && !loaded.refusals.has(profile);
  return loaded.profiles.filter((profile) => profile.side === side && counts(profile));
}

export function setSide(chosen: DroppedProfile, side: DroppedProfile["side"]): void {
  useSession.setState(({ profiles }) => ({
    profiles: profiles.map((profile) => (profile === chosen ? { ...profile, side } : profile)),
  }));
}
