import { runJob } from "./engine/CoreWorker";
import type { FoundProfile } from "./views/profile/dropped";

const ELF_MAGIC = "\x7fELF";
const DEBUG_FILE_NAME = /(\.debug|\.dbg|^debuginfo)$/;
const FDATA_FILE_NAME = /\.fdata(\.\d+)?$/;
const SOURCE_FILE_NAME = /\.(c|cc|cpp|cxx|h|hh|hpp|inc|rs|s|zig)$/i;

interface Sorted {
  program?: File;
  profiles: FoundProfile[];
  debugFiles: File[];
  sources: File[];
  fdata: File[];
}

async function profilesAmong(files: File[]): Promise<FoundProfile[]> {
  const outlines = files.length > 0 ? await runJob((api) => api.profileOutlines(files)) : [];
  return files.flatMap((origin, index) => (outlines[index] ? { ...outlines[index], origin } : []));
}

/** Tells dropped files apart. `openName` is that of the program that is open already. */
export async function sortOut(dropped: File[], openName: string | undefined, hasProfiles: boolean): Promise<Sorted> {
  const fdata = dropped.filter(({ name }) => FDATA_FILE_NAME.test(name));
  const files = dropped.filter((file) => !fdata.includes(file));
  const starts = await Promise.all(files.map((file) => file.slice(0, 8).text()));
  const elves = files.filter((_, index) => starts[index]?.startsWith(ELF_MAGIC));
  const profiles = await profilesAmong(files.filter((file) => !elves.includes(file)));
  // Names, lines and text are of use only beside a profile. Without one, a debug file is opened as any other.
  const profiling = profiles.length + fdata.length > 0 || (openName !== undefined && hasProfiles);
  const named = (among: File[], pattern: RegExp) => among.filter(({ name }) => profiling && pattern.test(name));
  const [debugFiles, sources] = [named(elves, DEBUG_FILE_NAME), named(files, SOURCE_FILE_NAME)];

  // A folder often holds other programs too, and the instrumented copy, whose name is the longer.
  const profiled = profiles.map(({ program }) => program);
  const programs = elves
    .filter((file) => !debugFiles.includes(file))
    .sort((left, right) => left.name.length - right.name.length);
  const keepsOriginal = openName !== undefined && profiled.includes(openName);
  const elf = programs.find(({ name }) => profiled.includes(name)) ?? (keepsOriginal ? undefined : programs[0]);
  // Anything else goes to the core too, which opens archives and says what the rest is.
  const recognised = profiles.length + debugFiles.length + sources.length > 0;
  return { program: elf ?? (recognised ? undefined : files[0]), profiles, debugFiles, sources, fdata };
}
