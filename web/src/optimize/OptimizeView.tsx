import { Rocket, X } from "lucide-react";
import type { OptimizeReport } from "#core";
import { FilePicker } from "../components/FilePicker";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { Problem } from "../components/Problem";
import { ProgressBar } from "../components/ProgressBar";
import { checkSize } from "../engine/limits";
import type { OpenFile } from "../engine/OpenFile";
import { plural, printable, safeFileName } from "../format";
import { createJob } from "../job";
import { summed, useLoadedProfiles } from "../profile/loading";
import { linkTo } from "../router";
import { setRewritten, takeFiles, useSession } from "../session";
import { useEdits } from "../edits";
import { OptimizeResult } from "./OptimizeResult";
import "./optimize.css";

const { useJob, start } = createJob<{ output: File; report: OptimizeReport }>();

function optimize({ source }: OpenFile, profiles: File[]): Promise<void> {
  const { fdataFiles, debugFiles } = useSession.getState();
  return start(async (api, onProgress) => {
    checkSize(source, "rewrite");
    const { output, report } = await api.optimize(source, [...profiles, ...fdataFiles], debugFiles, onProgress);
    const file = new File([output], `${safeFileName(source.name)}.optimized`);
    setRewritten(file);
    return { output: file, report };
  });
}

export function OptimizeView({ file }: { file: OpenFile }) {
  const { running, result, error } = useJob();
  return (
    <div className="columns grow">
      <Panel title="Profiles" className="instrument-options">
        <Profiles file={file} busy={running !== undefined} />
      </Panel>
      {result ? (
        <OptimizeResult original={file} {...result} />
      ) : (
        <Panel title="Result" className="grow">
          {error ? (
            <Problem error={error} />
          ) : running ? (
            <div className="instrument-progress">
              <ProgressBar
                label={running.progress?.stage ?? "Starting"}
                progress={running.progress}
                onCancel={running.cancel}
              />
            </div>
          ) : (
            <p className="placeholder">
              Optimizing makes a copy of this file in which the code that ran lies close together.
              <br />
              The copy behaves like the original, whatever the profile says, and counts nothing.
            </p>
          )}
        </Panel>
      )}
    </div>
  );
}

function Profiles({ file, busy }: { file: OpenFile; busy: boolean }) {
  const loaded = useLoadedProfiles(file);
  const { fdataFiles } = useSession();
  const edited = useEdits(file).list.length > 0;
  const profiles = (loaded ? summed(loaded, "current") : []).map(
    ({ contents, origin }) => new File([contents], origin.name),
  );
  const isEmpty = profiles.length + fdataFiles.length === 0;
  const remove = (removed: File) => useSession.setState({ fdataFiles: fdataFiles.filter((it) => it !== removed) });
  return (
    <div className="stack padded scrolls" aria-busy={!loaded}>
      {isEmpty && loaded && (
        <p>
          <a href={linkTo("instrument")}>Instrument</a> this program, run it on typical work and drop its profile here.
          An <code>.fdata</code> file from perf2bolt will do too.
        </p>
      )}
      {profiles.length > 0 && (
        <p>
          <a href={linkTo("profile", { part: "files" })}>{plural(profiles.length, "current profile")}</a> of this
          program
        </p>
      )}
      {fdataFiles.map((fdata, index) => (
        <div key={index} className="row">
          <span className="grow clipped">
            <Name>{fdata.name}</Name>
          </span>
          <button className="quiet" aria-label={`Remove ${printable(fdata.name)}`} onClick={() => remove(fdata)}>
            <X size={16} />
          </button>
        </div>
      ))}
      <FilePicker onPick={takeFiles}>Add profiles</FilePicker>
      {edited && (
        <p className="callout warning">
          Your relocation edits are not included. Download the edited file and open it first.
        </p>
      )}
      <button className="primary" disabled={busy || isEmpty || !loaded} onClick={() => void optimize(file, profiles)}>
        <Rocket size={15} />
        Optimize
      </button>
    </div>
  );
}
