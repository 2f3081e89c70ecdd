// The worker's side. Files cross as Blobs, which the browser shares between threads without copying them.

import { expose } from "comlink";
import init, {
  archiveMembers,
  Binary,
  Bytes,
  instrument,
  type InstrumentOptions,
  Optimizer,
  profileOutline,
  profileOutlineSize,
  type Progress,
} from "#core";

const PIECE_BYTES = 4 << 20;
const PROGRESS_INTERVAL_MS = 50;

export type OnProgress = (progress: Progress) => void;

let binary: Binary | undefined;

const api = {
  async start(core: WebAssembly.Module) {
    await init({ module_or_path: core });
  },

  async open(file: Blob, onProgress: OnProgress) {
    binary = new Binary(await read(file, throttled(onProgress)));
  },

  async archiveMembers(file: Blob) {
    return archiveMembers(await read(file));
  },

  /** For each file that is a profile, what its start says. */
  async profileOutlines(files: Blob[]) {
    const starts = files.map(async (file) =>
      profileOutline(await read(file.slice(0, profileOutlineSize())), file.size),
    );
    return Promise.all(starts);
  },

  /** Calls any method of the open `Binary`. `OpenFile` gives this its types. */
  async call(method: keyof Binary, args: unknown[]) {
    if (!binary) throw new Error("No file is open.");
    const converted: unknown[] = [];
    for (const argument of args) converted.push(argument instanceof Blob ? await read(argument) : argument);
    const reply: unknown = Reflect.apply(Reflect.get(binary, method) as () => unknown, binary, converted);
    return reply instanceof Bytes ? intoBlob(reply) : reply;
  },

  async instrument(file: Blob, options: InstrumentOptions, onProgress: OnProgress) {
    const report = throttled(onProgress);
    const done = instrument(await read(file, report), options, report);
    return { summary: done.summary(), output: intoBlob(done.intoOutput()) };
  },

  async optimize(file: Blob, profiles: File[], debugFiles: File[], onProgress: OnProgress) {
    const report = throttled(onProgress);
    const optimizer = new Optimizer(await read(file, report));
    for (const debugFile of debugFiles) optimizer.addDebugFile(await read(debugFile));
    for (const profile of profiles) {
      try {
        optimizer.addProfile(await read(profile), profile.name);
      } catch (error) {
        (error as Error).message = `${profile.name}: ${(error as Error).message}`;
        throw error;
      }
    }
    const done = optimizer.optimize(report);
    return { report: done.report(), output: intoBlob(done.intoOutput()) };
  },
};

export type WorkerApi = typeof api;
expose(api);

/** Reads a file into wasm memory a piece at a time, so that it is never held twice. */
async function read(file: Blob, onProgress?: OnProgress): Promise<Bytes> {
  const bytes = Bytes.reserve(file.size);
  const piece = (start: number) => file.slice(start, start + PIECE_BYTES).arrayBuffer();
  let next = piece(0);
  for (let done = 0; done < file.size; done += PIECE_BYTES) {
    onProgress?.({ stage: "Reading the file", done, total: file.size });
    const current = next;
    next = piece(done + PIECE_BYTES);
    bytes.append(new Uint8Array(await current));
  }
  onProgress?.({ stage: "Parsing the file", done: 0, total: 0 });
  return bytes;
}

function intoBlob(bytes: Bytes): Blob {
  const blob = new Blob([bytes.view()]);
  bytes.free();
  return blob;
}

function throttled(onProgress: OnProgress): OnProgress {
  let last = { stage: "", time: 0 };
  return (progress) => {
    const time = performance.now();
    if (progress.stage === last.stage && time - last.time < PROGRESS_INTERVAL_MS) return;
    last = { stage: progress.stage, time };
    onProgress(progress);
  };
}
