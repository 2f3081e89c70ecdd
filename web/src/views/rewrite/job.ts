import { proxy, type Remote } from "comlink";
import { create } from "zustand";
import type { Progress } from "#core";
import { isCancellation, runJob } from "../../engine/CoreWorker";
import { checkSize } from "../../engine/limits";
import type { OnProgress, WorkerApi } from "../../engine/worker";
import { safeFileName } from "../../format";
import { setRewritten, useSession } from "../../session";

export interface JobState<Result> {
  running?: { progress?: Progress; cancel: () => void };
  result?: Result;
  error?: Error;
}

/**
 * A kind of rewrite, whose output's name ends in `suffix`: a hook for its state, and a function that starts it. The
 * state lives outside React, so the job goes on while the user looks at other views. Opening another file cancels it.
 */
export function createJob<Report>(suffix: string) {
  type Result = Report & { output: File };
  type Work = (api: Remote<WorkerApi>, onProgress: OnProgress) => Promise<Report & { output: Blob }>;
  const useJob = create<JobState<Result>>(() => ({}));

  function reset(): void {
    useJob.getState().running?.cancel();
    useJob.setState({}, true);
  }
  useSession.subscribe((now, before) => {
    if (now.original !== before.original) reset();
  });

  async function start(source: File, work: Work): Promise<void> {
    reset();
    const controller = new AbortController();
    const cancel = () => controller.abort();
    const update = (state: JobState<Result>) => {
      if (useJob.getState().running?.cancel === cancel) useJob.setState(state, true);
    };
    useJob.setState({ running: { cancel } });
    try {
      const onProgress = proxy((progress: Progress) => update({ running: { progress, cancel } }));
      checkSize(source, "rewrite");
      const done = await runJob((api) => work(api, onProgress), controller.signal);
      const output = new File([done.output], `${safeFileName(source.name)}.${suffix}`);
      setRewritten(output);
      update({ result: { ...done, output } });
    } catch (error) {
      update(isCancellation(error) ? {} : { error: error as Error });
    }
  }

  return { useJob, start };
}
