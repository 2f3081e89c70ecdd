import { proxy, type Remote } from "comlink";
import type { Arrival, FileRow, Provenance, Report as CoreReport, Workspace as CoreWorkspace } from "#core";
import { isCancellation } from "./CoreWorker";
import { hasChanged } from "./disk";
import { Answerer, Resident } from "./Resident";
import type { OnProgress, WorkerApi } from "./worker";

/** A larger file is opened from the disk, as a copy would crowd the browser's memory. */
const LARGEST_COPIED = 100_000_000;

/** A file as the user brought it. An empty folder has no `file`. */
export interface Brought {
  /** From the folder that was dropped, or else the name alone. */
  path: string;
  file?: File;
  provenance?: Provenance;
}

/** The core's workspace: all that the user has brought, and what the core makes of it. */
export class Workspace extends Resident<CoreWorkspace> {
  /** By path, then by id. */
  readonly #originals = new Map<string, Map<string, File>>();

  protected create(api: Remote<WorkerApi>): Promise<void> {
    return api.openWorkspace();
  }

  /** Gives the file's id. Whatever is wrong with it is in the inventory. */
  async take({ path, file, provenance = "user" }: Brought, onProgress: OnProgress = () => undefined): Promise<string> {
    const namesakes = this.#originals.get(path) ?? new Map<string, File>();
    const replaces: string[] = [];
    for (const [id, earlier] of namesakes) if (await hasChanged(earlier)) replaces.push(id);
    const arrival: Arrival = { path, size: file?.size ?? 0, provenance, replaces };
    const refuse = async (reason: string) => (await this.change("refuse", arrival, reason)).id;
    if (!file) return refuse("this folder is empty");
    try {
      const { id, snapshot } = await this.run((api) => api.take(arrival, file, proxy(onProgress)));
      this.history.push((api) =>
        api.take(arrival, snapshot ?? file).catch((error: unknown) => api.call("refuse", [arrival, messageOf(error)])),
      );
      this.#originals.set(path, namesakes.set(id, file));
      return id;
    } catch (error) {
      if (isCancellation(error)) throw error;
      return refuse(messageOf(error));
    }
  }

  /** The file that the user brought. The members of an archive have none. */
  original({ id, path }: FileRow): File | undefined {
    return this.#originals.get(path)?.get(id);
  }

  /** An ELF file or a recording as it was when it was dropped, whatever has become of it on the disk. */
  async snapshot(row: FileRow): Promise<File> {
    const original = this.original(row);
    if (original && row.is_elf && row.size > LARGEST_COPIED && !(await hasChanged(original))) return original;
    return new File([await this.ask("contents", row.id)], row.name);
  }
}

function messageOf(error: unknown): string {
  return (error as Error).message;
}

/** The report on the module with this identity, or on all. Its answers are cached, so make a new one after a change. */
export class Report extends Answerer<CoreReport> {
  constructor(
    readonly workspace: Workspace,
    readonly module?: string,
  ) {
    super();
  }

  protected send(request: string, args: unknown[]): Promise<unknown> {
    return this.workspace.run((api) => api.callReport(this.module, request, args));
  }
}
