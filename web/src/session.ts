// What the user has brought or made. Everything else is either an answer from a worker or a part of the route.

import { create } from "zustand";
import type { Progress } from "#core";
import { hasUnsavedEdits } from "./edits";
import { cancellation, isCancellation, runJob } from "./engine/CoreWorker";
import { checkSize } from "./engine/limits";
import { OpenFile } from "./engine/OpenFile";
import { type DroppedProfile, withProfiles } from "./views/profile/dropped";
import { currentView, linkTo, navigate, useRoute } from "./router";
import { sortOut } from "./sortOut";

const ARCHIVE_MAGIC = "!<arch>\n";

interface Session {
  original?: OpenFile;
  /** The static library that `original` is a member of, with all its ELF members. */
  archive?: { name: string; members: File[] };
  /** The latest rewrite's output. */
  rewritten?: OpenFile;
  /** The profiles dropped for `original`, or before any program. */
  profiles: DroppedProfile[];
  /** What gives those profiles names, lines and source text. */
  debugFiles: File[];
  sources: File[];
  /** llvm-bolt's profiles, which only the optimiser reads. */
  fdataFiles: File[];
  opening?: { file: OpenFile; progress?: Progress };
  /** Why the last file did not open. */
  problem?: Error;
}

export const useSession = create<Session>(() => ({ profiles: [], debugFiles: [], sources: [], fdataFiles: [] }));

function holdsUnsavedEdits(): boolean {
  const { original, rewritten } = useSession.getState();
  return hasUnsavedEdits(original) || hasUnsavedEdits(rewritten);
}

addEventListener("beforeunload", (event) => {
  if (holdsUnsavedEdits()) event.preventDefault();
});

/** The file that the views show: the original, unless the route asks for the rewritten one. */
export function useShownFile(): OpenFile | undefined {
  const { original, rewritten } = useSession();
  return useRoute().params.file === "rewritten" ? (rewritten ?? original) : original;
}

/** Takes a program, profiles or both, in any order, and tells them apart by their contents. */
export async function takeFiles(files: File[], firstView?: string): Promise<void> {
  useSession.setState({ problem: undefined });
  try {
    const { original, profiles: earlier, fdataFiles: earlierFdata } = useSession.getState();
    const hasProfiles = earlier.length + earlierFdata.length > 0;
    const { program, profiles, debugFiles, sources, fdata } = await sortOut(files, original?.name, hasProfiles);
    if (program) await openProgramOrArchive(program);
    if (profiles.length > 0)
      useSession.setState({ profiles: await withProfiles(useSession.getState().profiles, profiles) });
    if (debugFiles.length > 0) addDebugFiles(debugFiles);
    addSources(sources);
    useSession.setState(({ fdataFiles }) => ({ fdataFiles: [...fdataFiles, ...fdata] }));
    const isOptimizing = fdata.length > 0 || (!program && currentView() === "optimize");
    const view =
      firstView ?? (isOptimizing ? "optimize" : useSession.getState().profiles.length > 0 ? "profile" : "overview");
    if (program) navigate(`#/${view}`);
    else if (profiles.length + fdata.length > 0) navigate(linkTo(view));
  } catch (error) {
    report(error);
  }
}

export function addDebugFiles(files: File[]): void {
  useSession.setState(({ debugFiles }) => ({ debugFiles: [...debugFiles, ...files] }));
}

export function addSources(files: File[]): void {
  useSession.setState(({ sources }) => ({ sources: [...sources, ...files] }));
}

export function setRewritten(output: File): void {
  useSession.getState().rewritten?.close();
  useSession.setState({ rewritten: new OpenFile(output) });
}

async function openProgramOrArchive(source: File): Promise<void> {
  checkSize(source, "open");
  try {
    const isArchive = (await source.slice(0, ARCHIVE_MAGIC.length).text()) === ARCHIVE_MAGIC;
    const listed = isArchive ? await runJob((api) => api.archiveMembers(source)) : undefined;
    const members = listed
      ?.filter((member) => member.is_elf)
      .map(({ name, start, size }) => new File([source.slice(start, start + size)], name));
    if (members?.length === 0) throw new Error("the archive has no ELF members");
    await openProgram(members?.[0] ?? source, members && { name: source.name, members });
  } catch (error) {
    throw isCancellation(error) ? error : new Error(`${source.name}: ${(error as Error).message}`);
  }
}

/** Shows another member of the open archive. */
export function openMember(member: File): void {
  openProgram(member, useSession.getState().archive).then(() => navigate(`#/${currentView()}`), report);
}

function report(error: unknown): void {
  if (!isCancellation(error)) useSession.setState({ problem: error as Error });
}

async function openProgram(source: File, archive: Session["archive"]): Promise<void> {
  if (holdsUnsavedEdits() && !confirm("Your edits have not been downloaded. Discard them?")) throw cancellation();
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
  // A profile may have come just before its program, while another was open.
  const kept = original ? profiles.filter(({ program }) => program === file.name) : profiles;
  if (original) useSession.setState({ fdataFiles: [] });
  original?.close();
  rewritten?.close();
  useSession.setState({ original: file, archive, rewritten: undefined, profiles: kept, debugFiles: [], sources: [] });
}
