import { proxy, type Remote } from "comlink";
import { create } from "zustand";
import type { Progress } from "#core";
import { isCancellation, runJob } from "./engine/CoreWorker";
import type { OnProgress, WorkerApi } from "./engine/worker";
import { useSession } from "./session";

export interface JobState<Result> {
  running?: { progress?: Progress; cancel: () => void };
  result?: Result;
  error?: Error;
}

/**
 * A kind of long job, such as instrumenting: a hook for its state, and a function that starts it. The state lives
 * outside React, so the job goes on while the user looks at other views. Opening another file cancels and clears it.
 */
export function createJob<Result>() {
  const useJob = create<JobState<Result>>(() => ({}));

  function reset(): void {
    useJob.getState().running?.cancel();
    useJob.setState({}, true);
  }
  useSession.subscribe((now, before) => {
    if (now.original !== before.original) reset();
  });

  async function start(work: (api: Remote<WorkerApi>, onProgress: OnProgress) => Promise<Result>): Promise<void> {
    reset();
    const controller = new AbortController();
    const cancel = () => controller.abort();
    const update = (state: JobState<Result>) => {
      if (useJob.getState().running?.cancel === cancel) useJob.setState(state, true);
    };
    useJob.setState({ running: { cancel } });
    try {
      const onProgress = proxy((progress: Progress) => update({ running: { progress, cancel } }));
      update({ result: await runJob((api) => work(api, onProgress), controller.signal) });
    } catch (error) {
      update(isCancellation(error) ? {} : { error: error as Error });
    }
  }

  return { useJob, start };
}
