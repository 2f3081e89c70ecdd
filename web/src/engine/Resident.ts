import { proxy, type Remote } from "comlink";
import type { Binary, Bytes } from "#core";
import { CoreWorker } from "./CoreWorker";
import { queryClient } from "./queryClient";
import type { OnProgress, WorkerApi } from "./worker";

/** Every method that crates/wasm exports on a class is a request; the page needs no glue for a new one. */
export type Request<Class = Binary> = Exclude<keyof Class, "free" | symbol | number>;

/** Where the wasm side takes or gives `Bytes`, the page has a Blob. */
type OnPage<T> = T extends Bytes ? Blob : T;
type EachOnPage<T extends unknown[]> = { [Index in keyof T]: OnPage<T[Index]> };
export type Arguments<R extends Request<Class>, Class = Binary> = Class[R] extends (...args: infer Args) => unknown
  ? EachOnPage<Args>
  : never;
export type Reply<R extends Request<Class>, Class = Binary> = Class[R] extends (...args: never) => infer Returned
  ? OnPage<Returned>
  : never;

export type Work<T> = (api: Remote<WorkerApi>) => Promise<T>;

let lastId = 0;

/** Stands for an object of a wasm class, which lives in a worker. */
export abstract class Answerer<Class> {
  /** Starts the key of every cached answer. */
  readonly id = ++lastId;
  /** Only tells the type checker which requests there are. */
  declare readonly class?: Class;

  ask<R extends Request<Class>>(request: R, ...args: Arguments<R, Class>): Promise<Reply<R, Class>> {
    return this.send(request, args) as Promise<Reply<R, Class>>;
  }

  protected abstract send(request: string, args: unknown[]): Promise<unknown>;
}

/** Such an object with a worker of its own. If that crashes or is stopped, the next request gets a new one. */
export abstract class Resident<Class> extends Answerer<Class> {
  #running?: { worker: CoreWorker; ready: Promise<void> };
  #closed = false;
  /** What a new worker repeats. */
  protected readonly history: Work<unknown>[] = [];

  /** Makes the object in a new worker. */
  protected abstract create(api: Remote<WorkerApi>, onProgress: OnProgress): Promise<void>;

  /** Fails if the object cannot be made. Without this call, the first request makes it. */
  async open(onProgress: OnProgress): Promise<void> {
    await this.#worker(onProgress);
  }

  async run<T>(work: Work<T>): Promise<T> {
    return (await this.#worker()).call(work);
  }

  protected send(request: string, args: unknown[]): Promise<unknown> {
    return this.run((api) => api.call(request, args));
  }

  /** A request that changes later answers: every view asks again, and a new worker repeats it. */
  async change<R extends Request<Class>>(request: R, ...args: Arguments<R, Class>): Promise<Reply<R, Class>> {
    const reply = await this.ask(request, ...args);
    this.history.push((api) => api.call(request, args));
    void queryClient.invalidateQueries({ queryKey: [this.id] });
    return reply;
  }

  /** Abandons whatever the worker is busy with, and frees its memory. */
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
        await this.create(api, proxy(onProgress));
        for (const step of this.history) await step(api);
      });
      this.#running = { worker, ready };
    }
    const { worker, ready } = this.#running;
    await ready;
    return worker;
  }
}
