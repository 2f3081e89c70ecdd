import { Rocket } from "lucide-react";
import { create } from "zustand";
import type { Arrival, FileRow, Inventory, ModuleNeeds } from "#core";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { takeFiles } from "../../drops";
import type { Input } from "../../engine/worker";
import { plural, safeFileName } from "../../format";
import { linkTo } from "../../router";
import { moduleOf, rowsWith, useChosen, useSession } from "../../session";
import { Remove, UnusedRecordings } from "../files/FileList";
import { createJob } from "../rewrite/job";
import { filesIngredient, isOutOfDate, type Recipe, useRecipe } from "../rewrite/recipe";
import { RewriteView } from "../rewrite/RewriteView";
import { SelectionField, useSelection } from "../rewrite/Selection";
import { OptimizeResult, type Report } from "./OptimizeResult";
import "./optimize.css";

const { useJob, start } = createJob<Report>("optimized");

/** Whether a module with no profile takes that of an earlier build. */
const useEarlier = create(() => false);

function earlierBuildOf(row: FileRow, inventory: Inventory): ModuleNeeds | undefined {
  const earlier = moduleOf(row, inventory)?.earlier;
  return earlier === undefined ? undefined : inventory.modules.find(({ identity }) => identity === earlier);
}

function optimize(rows: FileRow[], recipe: Recipe): Promise<void> {
  // The job goes by the files as they are now, whatever is dropped or switched off while it runs.
  const { workspace, inventory, rows: known } = useSession.getState();
  const arrival = ({ label, size, usage }: FileRow): Arrival => ({ path: label, size, usage });
  return start(rows, recipe, async (api, { row, input, edited, isMember, onProgress }) => {
    const { file, debug_files = [], recordings = [], outputs = [] } = moduleOf(row, inventory) ?? {};
    const earlier = earlierBuildOf(row, inventory);
    const ofEarlier = earlier ? [earlier.file, ...earlier.debug_files, ...earlier.recordings, ...earlier.outputs] : [];
    const inputs: [Arrival, Input][] = [[arrival(row), input]];
    for (const id of [...ofEarlier, file ?? row.id, ...debug_files, ...recordings, ...outputs]) {
      const other = known.get(id);
      if (other && id !== row.id) inputs.push([arrival(other), { file: await workspace.snapshot(other) }]);
    }
    const debugName = `${safeFileName(row.name)}${isMember ? "" : ".optimized"}.debug`;
    return api.optimize(inputs, edited, isMember, earlier !== undefined, debugName, onProgress);
  });
}

/** What a new result would be made of. */
function useInputs() {
  const { inventory } = useSession();
  const usesEarlier = useEarlier();
  const profiledOf = (row: FileRow) => (usesEarlier && earlierBuildOf(row, inventory)) || moduleOf(row, inventory);
  const selection = useSelection("optimized", (row) => Boolean(profiledOf(row)?.recordings.length));
  const modules = selection.selected.flatMap((row) => profiledOf(row) ?? []);
  const recordings = rowsWith([...new Set(modules.flatMap((module) => module.recordings))]);
  const named = [...modules, ...selection.selected.flatMap((row) => moduleOf(row, inventory) ?? [])];
  const debugFiles = rowsWith([...new Set(named.flatMap((module) => module.debug_files))]);
  const recipe = useRecipe(selection.selected, {
    Profiles: filesIngredient(recordings),
    "Debug files": filesIngredient(debugFiles),
  });
  return { selection, modules, recordings, debugFiles, recipe };
}

export function useIsOptimizedOutOfDate(): boolean {
  return isOutOfDate(useJob().result?.recipe, useInputs().recipe);
}

/** Shown where the chosen file, or another of its folder or archive, has no profile and an earlier build has. */
function EarlierBuildField() {
  const { inventory } = useSession();
  const usesEarlier = useEarlier();
  const { selected } = useSelection("optimized", (row) => earlierBuildOf(row, inventory) !== undefined);
  const [first, ...others] = rowsWith(selected.flatMap((row) => earlierBuildOf(row, inventory)?.file ?? []));
  if (!first) return null;
  return (
    <label className="row">
      <input type="checkbox" checked={usesEarlier} onChange={({ target }) => useEarlier.setState(target.checked)} />
      <span>
        Use the profile of an earlier build: <Name>{first.label}</Name>
        {others.length > 0 && ` and ${plural(others.length, "other")}`}
      </span>
    </label>
  );
}

export function OptimizeView() {
  const job = useJob();
  const { selection, modules, recordings, debugFiles, recipe } = useInputs();
  const conflict = modules.find((module) => module.conflict)?.conflict;
  const unfit = useChosen().row?.unfit;
  const profiles = recordings.filter((row) => row.class === "profile");
  const introduction = (
    <>
      Optimizing makes a copy of this file in which the code that ran lies close together.
      <br />
      The copy behaves like the original, whatever the profile says, and counts nothing.
    </>
  );
  const form = (
    <div className="stack padded scrolls">
      <SelectionField selection={selection} />
      <EarlierBuildField />
      {recordings.length === 0 && (
        <p>
          <a href={linkTo("instrument")}>Instrument</a> this program, run it on typical work and drop its profile here.
          A <code>perf.data</code> from <code>perf record</code>, or an <code>.fdata</code> file, will do too.
        </p>
      )}
      {profiles.length > 0 && (
        <p>
          <a href={linkTo("profile", { part: "files" })}>{plural(profiles.length, "current profile")}</a> of{" "}
          {modules.length > 1 ? "these modules" : "this program"}
        </p>
      )}
      {[...recordings.filter((row) => row.class !== "profile"), ...debugFiles].map((row) => (
        <div key={row.id} className="row">
          <span className="grow clipped">
            <Name>{row.label}</Name>
          </span>
          <Remove row={row} />
        </div>
      ))}
      <FilePicker onPick={takeFiles}>Add profiles</FilePicker>
      <button
        className="primary"
        disabled={job.running !== undefined || recordings.length === 0 || conflict !== undefined}
        onClick={() => void optimize(selection.selected, recipe)}
      >
        <Rocket size={15} />
        Optimize
      </button>
    </div>
  );
  return (
    <>
      <UnusedRecordings />
      <RewriteView
        job={job}
        formTitle="Profiles"
        form={form}
        introduction={introduction}
        obstacle={conflict ?? (recordings.length === 0 ? unfit : undefined)}
      >
        {(result) => <OptimizeResult result={result} recipe={recipe} />}
      </RewriteView>
    </>
  );
}
