// The worker's side. Files cross as Blobs, which are only references; their bytes come from the page, a piece at a time.

import { expose } from "comlink";
import init, {
  type Arrival,
  Binary,
  Bytes,
  instrument,
  type Instrumented,
  instrumentMember,
  type InstrumentOptions,
  type Optimized,
  Packer,
  PerfReader,
  type Progress,
  Workspace,
} from "#core";
import { changedError, type readPiece } from "./disk";
import { checkSize } from "./limits";

const PIECE_BYTES = 4 << 20;
const PROGRESS_INTERVAL_MS = 50;

export type OnProgress = (progress: Progress) => void;

/** With a digest, the file is refused unless it still has the contents that it had when it was dropped. */
export interface Input {
  file: Blob;
  digest?: string;
}

let readOnPage: typeof readPiece;
let resident: Binary | Workspace | undefined;

const api = {
  async start(core: WebAssembly.Module, reader: typeof readPiece) {
    readOnPage = reader;
    await init({ module_or_path: core });
  },

  async open(file: Blob, onProgress: OnProgress) {
    resident = new Binary(await read({ file }, throttled(onProgress)));
  },

  openWorkspace() {
    resident = new Workspace();
  },

  /** Calls any method of the open file or workspace. `Answerer` gives this its types. */
  async call(method: string, args: unknown[]) {
    const converted: unknown[] = [];
    for (const argument of args) converted.push(argument instanceof Blob ? await read({ file: argument }) : argument);
    return invoke(resident as object, method, converted);
  },

  callReport(module: string | undefined, method: string, args: unknown[]) {
    const report = (resident as Workspace).report(module);
    const reply = invoke(report, method, args);
    report.free();
    return reply;
  },

  async take(arrival: Arrival, file: Blob, onProgress?: OnProgress) {
    const workspace = resident as Workspace;
    const report = onProgress && throttled(onProgress);
    const start = await read({ file }, undefined, workspace.startSize());
    const isPerfData = PerfReader.suits(start);
    const size = workspace.wanted({ ...arrival, size: file.size }, start);
    if (!isPerfData) checkSize("this file", size, "open");
    const contents = await (isPerfData ? summarize(file, report) : read({ file }, report, size));
    const { id, is_snapshot } = workspace.add(arrival, contents);
    return { id, snapshot: is_snapshot ? workspace.contents(id) : undefined };
  },

  async instrument(
    input: Input,
    options: InstrumentOptions,
    isMember: boolean,
    debugFile: Blob | undefined,
    onProgress: OnProgress,
  ) {
    const report = throttled(onProgress);
    const names = debugFile && (await read({ file: debugFile }));
    const done = (isMember ? instrumentMember : instrument)(await read(input, report), options, report, names);
    return handOver(done, done.summary(), options.debug_name ?? "");
  },

  /**
   * The first of `inputs` is the module, and the others are its recordings and debug files. With `hasEarlier` the
   * second is an earlier build, and the recordings are of that.
   */
  async optimize(
    inputs: [Arrival, Input][],
    edited: Blob | undefined,
    isMember: boolean,
    hasEarlier: boolean,
    debugName: string,
    onProgress: OnProgress,
  ) {
    const [workspace, report] = [new Workspace(), throttled(onProgress)];
    const ids: string[] = [];
    for (const [arrival, input] of inputs) ids.push(workspace.add(arrival, await read(input, report)).id);
    const [module = "", earlier] = hasEarlier ? ids : ids.slice(0, 1);
    const editedBytes = edited && (await read({ file: edited }));
    const done = workspace.optimize(module, editedBytes, isMember, debugName, report, earlier);
    return handOver(done, done.report(), debugName);
  },

  async replace(archive: Input, members: [number, Blob][]) {
    const packer = new Packer();
    for (const [number, file] of members) packer.addMember(number, await read({ file }));
    return { output: packer.replace(await read(archive)).intoBlob(), warnings: packer.warnings() };
  },

  async pack(files: [string, File][]) {
    const packer = new Packer();
    for (const [path, file] of files) packer.addFile(path, file.lastModified, await read({ file }));
    return packer.pack().intoBlob();
  },
};

export type WorkerApi = typeof api;
expose(api);

function handOver<Summary>(done: Instrumented | Optimized, summary: Summary, debugName: string) {
  const debug = done.takeDebugFile()?.intoBlob();
  return {
    summary: { ...summary, debugFile: debug && new File([debug], debugName) },
    copyMap: done.copyMap().intoBlob(),
    output: done.intoOutput().intoBlob(),
  };
}

function invoke(target: object, method: string, args: unknown[]): unknown {
  const reply: unknown = Reflect.apply(Reflect.get(target, method) as () => unknown, target, args);
  return reply instanceof Bytes ? reply.intoBlob() : reply;
}

/** Reads a file, or its first `most` bytes, into wasm memory a piece at a time, so that it is never held twice. */
async function read({ file, digest }: Input, onProgress?: OnProgress, most = Infinity): Promise<Bytes> {
  const total = Math.min(file.size, most);
  const bytes = Bytes.reserve(total);
  const piece = (start: number) => start < total && readOnPage(file, start, Math.min(start + PIECE_BYTES, total));
  try {
    for (let done = 0, next = piece(0); next; done += PIECE_BYTES) {
      onProgress?.({ stage: "Reading the file", done, total });
      const current = await next;
      next = piece(done + PIECE_BYTES);
      bytes.append(new Uint8Array(current));
    }
    // Firefox reads a changed file without complaint.
    if (digest !== undefined && bytes.digest() !== digest) throw changedError(file);
  } catch (error) {
    bytes.free();
    throw error;
  }
  onProgress?.({ stage: "Parsing the file", done: 0, total: 0 });
  return bytes;
}

/** Reads a recording by perf, of which only a piece is in memory at a time. */
async function summarize(file: Blob, onProgress?: OnProgress): Promise<Bytes> {
  const reader = new PerfReader();
  try {
    for (let piece = new ArrayBuffer(0); ;) {
      const summary = reader.resume(new Uint8Array(piece));
      if (summary) return summary;
      const done = Math.min(reader.offset, file.size);
      onProgress?.({ stage: "Reading samples", done, total: file.size });
      piece = await readOnPage(file, done, done + reader.size);
    }
  } finally {
    reader.free();
  }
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
