import { proxy } from "comlink";
import type { Binary, Bytes } from "#core";
import { CoreWorker } from "./CoreWorker";
import { queryClient } from "./queryClient";
import type { OnProgress } from "./worker";

/** Every method that crates/wasm exports on `Binary` is a request; the page needs no glue for a new one. */
export type Request = Exclude<keyof Binary, "free" | symbol>;

/** Where the wasm side takes or gives `Bytes`, the page has a Blob. */
type OnPage<T> = T extends Bytes ? Blob : T;
type EachOnPage<T extends unknown[]> = { [Index in keyof T]: OnPage<T[Index]> };
export type Arguments<R extends Request> = EachOnPage<Parameters<Binary[R]>>;
export type Reply<R extends Request> = OnPage<ReturnType<Binary[R]>>;

let lastId = 0;

/** A file and the worker that owns its parsed form. If the worker crashes, the next request gets a new one. */
export class OpenFile {
  /** Starts the key of every cached answer about this file. */
  readonly id = ++lastId;
  #running?: { worker: CoreWorker; ready: Promise<void> };
  #closed = false;
  readonly #changes: [Request, unknown[]][] = [];

  constructor(readonly source: File) {}

  get name(): string {
    return this.source.name;
  }

  /** Reads and parses the file, and fails if it is refused. Without this call, the first request does it. */
  async open(onProgress: OnProgress): Promise<void> {
    await this.#worker(onProgress);
  }

  async ask<R extends Request>(request: R, ...args: Arguments<R>): Promise<Reply<R>> {
    const worker = await this.#worker();
    return worker.call((api) => api.call(request, args)) as Promise<Reply<R>>;
  }

  /** A request that changes later answers: every view asks again, and a new worker repeats it. */
  async change<R extends Request>(request: R, ...args: Arguments<R>): Promise<Reply<R>> {
    const reply = await this.ask(request, ...args);
    this.#changes.push([request, args]);
    void queryClient.invalidateQueries({ queryKey: [this.id] });
    return reply;
  }

  /** Abandons whatever the worker is busy with. */
  interrupt(): void {
    this.#running?.worker.stop();
  }

  close(): void {
    this.#closed = true;
    this.interrupt();
  }

  async #worker(onProgress: OnProgress = () => undefined): Promise<CoreWorker> {
    if (!this.#running || (this.#running.worker.stopped && !this.#closed)) {
      const worker = new CoreWorker();
      const ready = worker.call(async (api) => {
        await api.open(this.source, proxy(onProgress));
        for (const [request, args] of this.#changes) await api.call(request, args);
      });
      this.#running = { worker, ready };
    }
    const { worker, ready } = this.#running;
    await ready;
    return worker;
  }
}
