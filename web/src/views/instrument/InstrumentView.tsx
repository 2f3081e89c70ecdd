import { Gauge } from "lucide-react";
import { create } from "zustand";
import type { FileRow, InstrumentMode, InstrumentOptions } from "#core";
import { Choice } from "../../components/Choice";
import { safeFileName } from "../../format";
import { act, debugFileOf, refreshInventory, useSession } from "../../session";
import { createJob } from "../rewrite/job";
import { filesIngredient, isOutOfDate, type Recipe, useRecipe } from "../rewrite/recipe";
import { RewriteView } from "../rewrite/RewriteView";
import { type Selection, SelectionField, useSelection } from "../rewrite/Selection";
import { InstrumentResult, type Summary } from "./InstrumentResult";
import "./instrument.css";

const MODES: Record<InstrumentMode, string> = { edges: "Edges", calls: "Calls", coverage: "Coverage", trace: "Trace" };
const MODE_HINTS: Record<InstrumentMode, string> = {
  edges: "Counts every block, branch and call.",
  calls: "Counts only who calls whom, and runs faster.",
  coverage: "Records only whether each block and branch ran.",
  trace: "Records the time of every entry and exit.",
};

interface Form {
  mode: InstrumentMode;
  only: string;
  skip: string;
  minSize: string;
  atomic: boolean;
}

const useForm = create<Form>(() => ({ mode: "edges", only: "", skip: "", minSize: "", atomic: false }));
const { useJob, start } = createJob<Summary>("instrumented");

type Options = Required<Omit<InstrumentOptions, "name" | "debug_name">>;

function optionsOf({ mode, only, skip, minSize, atomic }: Form): Options {
  const patterns = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);
  const counters = atomic && mode !== "coverage" ? "atomic" : "auto";
  return { mode, only: patterns(only), skip: patterns(skip), min_size: Number(minSize), counters };
}

function describe({ mode, only, skip, min_size, counters }: Options): string {
  const parts = [
    `${mode} mode`,
    only.length > 0 && `only ${only.join(", ")}`,
    skip.length > 0 && `not ${skip.join(", ")}`,
    min_size > 0 && `functions of ${min_size} bytes or more`,
    counters === "atomic" && "atomic counters",
  ];
  return parts.filter(Boolean).join("; ");
}

function instrument(rows: FileRow[], options: Options, recipe: Recipe): Promise<void> {
  return start(rows, recipe, async (api, { row, input, edited, isMember, onProgress }) => {
    const names = debugFileOf(row);
    const debugFile = names && (await useSession.getState().workspace.snapshot(names));
    const done = await api.instrument(
      edited ? { file: edited } : input,
      { ...options, name: row.name, debug_name: isMember ? undefined : `${safeFileName(row.name)}.instrumented.debug` },
      isMember,
      debugFile,
      onProgress,
    );
    if (edited) await act(() => keepEdited(row, edited));
    return done;
  });
}

/** An edited file is a module of its own, and its profiles will look for it. */
async function keepEdited({ name, path }: FileRow, edited: Blob): Promise<void> {
  await useSession
    .getState()
    .workspace.take({ path: `edited/${path}`, file: new File([edited], name), provenance: "edited" });
  await refreshInventory();
}

/** What a new result would be made of. */
function useInputs() {
  const options = optionsOf(useForm());
  const selection = useSelection("instrumented");
  const { selected } = selection;
  const debugFiles = selected.flatMap((row) => debugFileOf(row) ?? []);
  const recipe = useRecipe(selected, {
    Options: { text: describe(options), key: options },
    "Debug files": filesIngredient(debugFiles),
  });
  return { options, selection, recipe };
}

export function useIsInstrumentedOutOfDate(): boolean {
  return isOutOfDate(useJob().result?.recipe, useInputs().recipe);
}

export function InstrumentView() {
  const job = useJob();
  const { options, selection, recipe } = useInputs();
  const { selected } = selection;
  const introduction = (
    <>
      Instrumenting makes a copy of {selected.length > 1 ? "these files" : "this file"} that counts what it runs.
      <br />
      The copy behaves like the original, and writes a profile that you can drop here.
    </>
  );
  const form = (
    <OptionsForm
      selection={selection}
      busy={job.running !== undefined}
      onSubmit={() => void instrument(selected, options, recipe)}
    />
  );
  return (
    <RewriteView job={job} formTitle="Options" form={form} introduction={introduction} obstacle={selected[0]?.unfit}>
      {(result) => <InstrumentResult result={result} recipe={recipe} />}
    </RewriteView>
  );
}

function OptionsForm({ selection, busy, onSubmit }: { selection: Selection; busy: boolean; onSubmit: () => void }) {
  const form = useForm();
  const patternsField = (name: "only" | "skip", label: string, placeholder: string) => (
    <label className="field">
      {label}
      <textarea
        rows={2}
        spellCheck={false}
        placeholder={placeholder}
        value={form[name]}
        onChange={({ target }) => useForm.setState({ [name]: target.value })}
      />
    </label>
  );
  return (
    <form
      className="stack padded scrolls"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    >
      <SelectionField selection={selection} />
      <div className="field">
        Mode
        <Choice label="Mode" value={form.mode} options={MODES} onChange={(mode) => useForm.setState({ mode })} />
        <span className="muted">{MODE_HINTS[form.mode]}</span>
      </div>
      {patternsField("only", "Only these functions", "All, or one pattern a line")}
      {patternsField("skip", "Skip these functions", "None, or such as parse_*")}
      <label className="field">
        Smallest function, in bytes
        <input
          type="number"
          min={0}
          max={2 ** 32 - 1}
          placeholder="0"
          value={form.minSize}
          onChange={({ target }) => useForm.setState({ minSize: target.value })}
        />
      </label>
      <label className="row">
        <input
          type="checkbox"
          checked={form.atomic}
          disabled={form.mode === "coverage"}
          onChange={({ target }) => useForm.setState({ atomic: target.checked })}
        />
        Always use atomic counters
      </label>
      <button className="primary" disabled={busy || selection.selected.length === 0}>
        <Gauge size={15} />
        Instrument
      </button>
    </form>
  );
}
