import { proxy, type Remote, wrap } from "comlink";
import coreBytes from "../../wasm/core_bg.wasm?packed";
import { readPiece } from "./disk";
import type { WorkerApi } from "./worker";
import InlineWorker from "./worker?worker&inline";

/** The optimised core traps alike when it runs out of memory and when it panics. */
const OUT_OF_MEMORY =
  "The browser ran out of memory for this file, or bolt-web met a fault. bolt-web-cli has no such limit, and names a fault.";
/** Firefox calls an exhausted stack an InternalError. */
const TRAPS = ["RuntimeError", "RangeError", "InternalError"];
/** The bindings put this before the core's reason for refusing an argument, such as an address that the user typed. */
const BINDING_PREAMBLE = /^Failed to deserialize JsValue into type `.*?`: (Error: )?/;

// Compiled once and shared, so that every worker starts at once and gains from the others' optimised code.
const compiledCore = WebAssembly.compile(coreBytes);

/**
 * A worker that runs the wasm core. Wasm can be neither interrupted nor made to give memory back, so stopping the
 * worker is how work is cancelled and how memory is freed.
 */
export class CoreWorker {
  readonly #worker = new InlineWorker();
  readonly #api = wrap<WorkerApi>(this.#worker);
  readonly #started = compiledCore.then((core) => this.#api.start(core, proxy(readPiece)));
  readonly #stopping = new AbortController();

  constructor() {
    this.#worker.addEventListener("error", (event) => this.stop(new Error(`The worker failed: ${event.message}`)));
  }

  get stopped(): boolean {
    return this.#stopping.signal.aborted;
  }

  /** Runs `work` against the worker. It fails if the worker is stopped, or crashes, before it is done. */
  call<T>(work: (api: Remote<WorkerApi>) => Promise<T>): Promise<T> {
    const { signal } = this.#stopping;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const onStop = () => reject(signal.reason as Error);
      signal.addEventListener("abort", onStop);
      this.#started
        .then(() => work(this.#api))
        .then(resolve, (thrown: unknown) => {
          const error = thrown instanceof Error ? thrown : new Error(String(thrown));
          if (BINDING_PREAMBLE.test(error.message)) error.message = error.message.replace(BINDING_PREAMBLE, "");
          this.#stopIfCrashed(error);
          reject(error);
        })
        .finally(() => signal.removeEventListener("abort", onStop));
    });
  }

  stop(reason: Error = cancellation()): void {
    this.#worker.terminate();
    this.#stopping.abort(reason);
  }

  /** After a panic or a trap the core's state cannot be trusted. */
  #stopIfCrashed(error: Error): void {
    if (error.name === "Panic") this.stop(error);
    else if (TRAPS.includes(error.name)) this.stop(new Error(explainTrap(error)));
  }
}

/** A failed allocation ends in an `unreachable` instruction, or in JavaScript with a RangeError. */
function explainTrap({ name, message }: Error): string {
  const isOutOfMemory = name === "RangeError" ? !/call stack/i.test(message) : /unreachable/i.test(message);
  return isOutOfMemory ? OUT_OF_MEMORY : `This is a fault in bolt-web, which crashed on this file: ${message}`;
}

/** Runs one long job in a worker of its own, so that the views stay live and `signal` can cancel it at any point. */
export async function runJob<T>(job: (api: Remote<WorkerApi>) => Promise<T>, signal?: AbortSignal): Promise<T> {
  signal?.throwIfAborted();
  const worker = new CoreWorker();
  signal?.addEventListener("abort", () => worker.stop());
  try {
    return await worker.call(job);
  } finally {
    worker.stop();
  }
}

export function cancellation(): Error {
  return new DOMException("Cancelled.", "AbortError");
}

export function isCancellation(error: unknown): boolean {
  return error instanceof DOMException && error.name === "AbortError";
}
