import type { Remote } from "comlink";
import type { Binary } from "#core";
import { Resident } from "./Resident";
import type { OnProgress, WorkerApi } from "./worker";

/** An ELF file, and the worker that owns its parsed form. */
export class OpenFile extends Resident<Binary> {
  /** An output comes with the rewriter's map from its instructions to the original's. */
  constructor(
    readonly source: File,
    copyMap?: Blob,
  ) {
    super();
    if (copyMap) this.history.push((api) => api.call("setCopyMap", [copyMap]));
  }

  get name(): string {
    return this.source.name;
  }

  protected create(api: Remote<WorkerApi>, onProgress: OnProgress): Promise<void> {
    return api.open(this.source, onProgress);
  }
}
