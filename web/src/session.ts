// What the user has brought or made. Everything else is either an answer from a worker or a part of the route.

import { create } from "zustand";
import type { Progress } from "./engine/worker";
import { isCancellation } from "./engine/CoreWorker";
import { OpenFile } from "./engine/OpenFile";
import { linkTo, navigate, useRoute } from "./router";

const PROFILE_MAGIC = "BWPROF";
const ELF_MAGIC = "\x7fELF";

interface Session {
  original?: OpenFile;
  /** The latest rewrite's output. */
  rewritten?: OpenFile;
  /** The profiles dropped for `original`, or before any program. */
  profiles: File[];
  opening?: { file: OpenFile; progress?: Progress };
  /** Why the last file did not open. */
  problem?: Error;
}

export const useSession = create<Session>(() => ({ profiles: [] }));

/** The file that the views show: the original, unless the route asks for the rewritten one. */
export function useShownFile(): OpenFile | undefined {
  const { original, rewritten } = useSession();
  return useRoute().params.file === "rewritten" ? (rewritten ?? original) : original;
}

/** Takes a program, profiles or both, in any order, and tells them apart by their contents. */
export async function takeFiles(files: File[], firstView?: string): Promise<void> {
  useSession.setState({ problem: undefined });
  try {
    const { program, profiles } = await sortOut(files);
    if (program) await openProgram(program);
    if (profiles.length > 0) useSession.setState((session) => ({ profiles: [...session.profiles, ...profiles] }));
    const view = firstView ?? (useSession.getState().profiles.length > 0 ? "profile" : "overview");
    if (program) navigate(`#/${view}`);
    else if (profiles.length > 0) navigate(linkTo(view));
  } catch (error) {
    if (!isCancellation(error)) useSession.setState({ problem: error as Error });
  }
}

export function setRewritten(output: File): void {
  useSession.getState().rewritten?.close();
  useSession.setState({ rewritten: new OpenFile(output) });
}

async function sortOut(files: File[]): Promise<{ program?: File; profiles: File[] }> {
  const starts = await Promise.all(files.map((file) => file.slice(0, 8).text()));
  const startingWith = (magic: string) => files.filter((_, index) => starts[index]?.startsWith(magic));
  const profiles = startingWith(PROFILE_MAGIC);
  // A folder often holds the instrumented copy too, whose name is the longer. Profiles refer to the original.
  const [elf] = startingWith(ELF_MAGIC).sort((left, right) => left.name.length - right.name.length);
  // Anything else goes to the core too, which opens archives and says what the rest is.
  return { program: elf ?? (profiles.length === 0 ? files[0] : undefined), profiles };
}

async function openProgram(source: File): Promise<void> {
  const file = new OpenFile(source);
  const stillWanted = () => useSession.getState().opening?.file === file;
  useSession.getState().opening?.file.close();
  useSession.setState({ opening: { file } });
  try {
    await file.open((progress) => {
      if (stillWanted()) useSession.setState({ opening: { file, progress } });
    });
  } catch (error) {
    file.close();
    throw error;
  } finally {
    if (stillWanted()) useSession.setState({ opening: undefined });
  }
  const { original, rewritten, profiles } = useSession.getState();
  original?.close();
  rewritten?.close();
  useSession.setState({ original: file, rewritten: undefined, profiles: original ? [] : profiles });
}
