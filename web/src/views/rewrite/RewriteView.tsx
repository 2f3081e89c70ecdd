// What the Instrument and Optimize views share.

import type { ReactNode } from "react";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { ProgressBar } from "../../components/ProgressBar";
import { Warnings } from "../../components/Warnings";
import { useEdits } from "../../edits";
import type { OpenFile } from "../../engine/OpenFile";
import type { JobState } from "./job";
import "./rewrite.css";

interface Props<Result> {
  job: JobState<Result>;
  formTitle: string;
  form: ReactNode;
  /** Stands in the result's place until the job starts. */
  introduction: ReactNode;
  children: (result: Result) => ReactNode;
}

/** A form, and beside it the job's progress, its failure or its result. */
export function RewriteView<Result>({ job, formTitle, form, introduction, children }: Props<Result>) {
  const { running, result, error } = job;
  return (
    <div className="columns grow">
      <Panel title={formTitle} className="rewrite-form">
        {form}
      </Panel>
      {result ? (
        children(result)
      ) : (
        <Panel title="Result" className="grow">
          {error ? (
            <Problem error={error} />
          ) : running ? (
            <div className="rewrite-progress">
              <ProgressBar
                label={running.progress?.stage ?? "Starting"}
                progress={running.progress}
                onCancel={running.cancel}
              />
            </div>
          ) : (
            <p className="placeholder">{introduction}</p>
          )}
        </Panel>
      )}
    </div>
  );
}

export function EditsLeftOut({ file }: { file: OpenFile }) {
  const warning = "Your relocation edits are not included. Download the edited file and open it first.";
  return <Warnings warnings={useEdits(file).list.length > 0 ? [warning] : []} />;
}
