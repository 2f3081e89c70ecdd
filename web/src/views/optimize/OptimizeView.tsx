import { Rocket, X } from "lucide-react";
import type { OptimizeReport } from "#core";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import type { OpenFile } from "../../engine/OpenFile";
import { plural, printable } from "../../format";
import { createJob } from "../rewrite/job";
import { summed, useLoadedProfiles } from "../profile/loading";
import { linkTo } from "../../router";
import { takeFiles, useSession } from "../../session";
import { EditsLeftOut, RewriteView } from "../rewrite/RewriteView";
import { OptimizeResult } from "./OptimizeResult";
import "./optimize.css";

const { useJob, start } = createJob<{ report: OptimizeReport }>("optimized");

function optimize({ source }: OpenFile, profiles: File[]): Promise<void> {
  const { fdataFiles, debugFiles } = useSession.getState();
  return start(source, (api, onProgress) => api.optimize(source, [...profiles, ...fdataFiles], debugFiles, onProgress));
}

export function OptimizeView({ file }: { file: OpenFile }) {
  const job = useJob();
  const introduction = (
    <>
      Optimizing makes a copy of this file in which the code that ran lies close together.
      <br />
      The copy behaves like the original, whatever the profile says, and counts nothing.
    </>
  );
  const form = <Profiles file={file} busy={job.running !== undefined} />;
  return (
    <RewriteView job={job} formTitle="Profiles" form={form} introduction={introduction}>
      {(result) => <OptimizeResult original={file} {...result} />}
    </RewriteView>
  );
}

function Profiles({ file, busy }: { file: OpenFile; busy: boolean }) {
  const loaded = useLoadedProfiles(file);
  const { fdataFiles, debugFiles } = useSession();
  const profiles = (loaded ? summed(loaded, "current") : []).map(
    ({ contents, origin }) => new File([contents], origin.name),
  );
  const isEmpty = profiles.length + fdataFiles.length === 0;
  function remove(removed: File): void {
    const without = (files: File[]) => files.filter((it) => it !== removed);
    useSession.setState(
      fdataFiles.includes(removed) ? { fdataFiles: without(fdataFiles) } : { debugFiles: without(debugFiles) },
    );
  }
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
      {[...fdataFiles, ...debugFiles].map((added, index) => (
        <div key={index} className="row">
          <span className="grow clipped">
            <Name>{added.name}</Name>
          </span>
          <button className="quiet" aria-label={`Remove ${printable(added.name)}`} onClick={() => remove(added)}>
            <X size={16} />
          </button>
        </div>
      ))}
      <FilePicker onPick={takeFiles}>Add profiles</FilePicker>
      <EditsLeftOut file={file} />
      <button className="primary" disabled={busy || isEmpty || !loaded} onClick={() => void optimize(file, profiles)}>
        <Rocket size={15} />
        Optimize
      </button>
    </div>
  );
}
