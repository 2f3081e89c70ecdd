// What the Instrument and Optimize views share.

import type { ReactNode } from "react";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { ProgressBar } from "../../components/ProgressBar";
import type { JobState, Result } from "./job";
import "./rewrite.css";

interface Props<Summary> {
  job: JobState<Summary>;
  formTitle: string;
  form: ReactNode;
  /** Stands in the result's place until the job starts. */
  introduction: ReactNode;
  /** Why the job would fail, if that is known before. */
  obstacle?: string;
  children: (result: Result<Summary>) => ReactNode;
}

/** A form, and beside it the job's progress, its failure or its result. */
export function RewriteView<Summary>({ job, formTitle, form, introduction, obstacle, children }: Props<Summary>) {
  const { running, result } = job;
  const problem = job.error ?? obstacle;
  return (
    <div className="columns grow rewrite-view">
      <Panel title={formTitle} className="rewrite-form">
        {form}
      </Panel>
      {result && !running ? (
        <div className="stack grow scrolls rewrite-result">
          {problem && <Problem error={problem} />}
          {children(result)}
        </div>
      ) : (
        <Panel title="Result" className="grow">
          {running ? (
            <div className="rewrite-progress">
              <ProgressBar
                label={running.progress?.stage ?? "Starting"}
                progress={running.progress}
                onCancel={running.cancel}
              />
            </div>
          ) : problem ? (
            <Problem error={problem} />
          ) : (
            <p className="placeholder">{introduction}</p>
          )}
        </Panel>
      )}
    </div>
  );
}
