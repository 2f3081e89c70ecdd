import { Gauge } from "lucide-react";
import { create } from "zustand";
import type { InstrumentMode, InstrumentOptions, InstrumentSummary } from "#core";
import { Choice } from "../../components/Choice";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { ProgressBar } from "../../components/ProgressBar";
import { useEdits } from "../../edits";
import { checkSize } from "../../engine/limits";
import type { OpenFile } from "../../engine/OpenFile";
import { safeFileName } from "../../format";
import { createJob } from "../../job";
import { setRewritten } from "../../session";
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
const { useJob, start } = createJob<{ output: File; summary: InstrumentSummary }>();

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
  return start(async (api, onProgress) => {
    checkSize(source, "rewrite");
    const { output, summary } = await api.instrument(source, options, onProgress);
    const file = new File([output], `${safeFileName(source.name)}.instrumented`);
    setRewritten(file);
    return { output: file, summary };
  });
}

export function InstrumentView({ file }: { file: OpenFile }) {
  const { running, result, error } = useJob();
  return (
    <div className="columns grow">
      <Panel title="Options" className="instrument-options">
        <Options file={file} busy={running !== undefined} />
      </Panel>
      {result ? (
        <InstrumentResult original={file} {...result} />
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
              Instrumenting makes a copy of this file that counts what it runs.
              <br />
              The copy behaves like the original, and writes a profile that you can drop here.
            </p>
          )}
        </Panel>
      )}
    </div>
  );
}

function Options({ file, busy }: { file: OpenFile; busy: boolean }) {
  const form = useForm();
  const edited = useEdits(file).list.length > 0;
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
      {edited && (
        <p className="callout warning">
          Your relocation edits are not included. Download the edited file and open it first.
        </p>
      )}
      <button className="primary" disabled={busy}>
        <Gauge size={15} />
        Instrument
      </button>
    </form>
  );
}
