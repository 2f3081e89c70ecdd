import { Gauge } from "lucide-react";
import { create } from "zustand";
import type { InstrumentMode, InstrumentOptions, InstrumentSummary } from "#core";
import { Choice } from "../../components/Choice";
import type { OpenFile } from "../../engine/OpenFile";
import { createJob } from "../rewrite/job";
import { EditsLeftOut, RewriteView } from "../rewrite/RewriteView";
import { InstrumentResult } from "./InstrumentResult";
import "./instrument.css";

const MODES: Record<InstrumentMode, string> = { edges: "Edges", calls: "Calls", trace: "Trace" };
const MODE_HINTS: Record<InstrumentMode, string> = {
  edges: "Counts every block, branch and call.",
  calls: "Counts only who calls whom, and runs faster.",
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
const { useJob, start } = createJob<{ summary: InstrumentSummary }>("instrumented");

function instrument({ source }: OpenFile): Promise<void> {
  const { mode, only, skip, minSize, atomic } = useForm.getState();
  const patterns = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);
  const options: InstrumentOptions = {
    name: source.name,
    min_size: Number(minSize),
    mode,
    only: patterns(only),
    skip: patterns(skip),
    counters: atomic ? "atomic" : "auto",
  };
  return start(source, (api, onProgress) => api.instrument(source, options, onProgress));
}

export function InstrumentView({ file }: { file: OpenFile }) {
  const job = useJob();
  const introduction = (
    <>
      Instrumenting makes a copy of this file that counts what it runs.
      <br />
      The copy behaves like the original, and writes a profile that you can drop here.
    </>
  );
  const form = <Options file={file} busy={job.running !== undefined} />;
  return (
    <RewriteView job={job} formTitle="Options" form={form} introduction={introduction}>
      {(result) => <InstrumentResult original={file} {...result} />}
    </RewriteView>
  );
}

function Options({ file, busy }: { file: OpenFile; busy: boolean }) {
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
        void instrument(file);
      }}
    >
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
          onChange={({ target }) => useForm.setState({ atomic: target.checked })}
        />
        Always use atomic counters
      </label>
      <EditsLeftOut file={file} />
      <button className="primary" disabled={busy}>
        <Gauge size={15} />
        Instrument
      </button>
    </form>
  );
}
