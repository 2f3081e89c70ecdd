import type { ExportFormat, ProfileSummary, TraceFormat } from "#core";
import { DownloadButton } from "../../components/DownloadButton";
import { Panel } from "../../components/Panel";
import type { Report } from "../../engine/Workspace";
import { safeFileName } from "../../format";
import { useSession } from "../../session";

interface Export {
  title: string;
  suffix: string;
  purpose: string;
  /** How to use `out`, the download. */
  use: (out: string, program: string) => string;
  needs?: ("has_counts" | "has_blocks" | "has_lines" | "has_names")[];
}

const TRACE_EXPORTS: Record<TraceFormat, Export> = {
  perfetto: {
    title: "Perfetto",
    suffix: "trace.json",
    purpose: "Every call on a timeline, for Perfetto, Chrome and speedscope",
    use: () => "",
  },
  folded: {
    title: "Folded stacks",
    suffix: "folded",
    purpose: "The time in each stack, for flame graphs",
    use: (out) => `flamegraph.pl --countname ns ${out} > flame.svg`,
  },
  xray: {
    title: "XRay log",
    suffix: "xray",
    purpose: "Entries and exits, for llvm-xray",
    use: (out) => `llvm-xray account ${out} --instr_map=${out}-map`,
  },
  "xray-map": { title: "XRay map", suffix: "xray-map", purpose: "The names of that log's functions", use: () => "" },
};

const EXPORTS: Record<ExportFormat, Export> = {
  lcov: {
    title: "lcov",
    suffix: "info",
    purpose: "Coverage of functions, lines and branches",
    use: (out) => `genhtml --branch-coverage ${out} -o coverage`,
    needs: ["has_blocks", "has_lines"],
  },
  drcov: {
    title: "drcov",
    suffix: "drcov",
    purpose: "The blocks that ran, for a disassembler's coverage plug-in",
    use: () => "",
    needs: ["has_blocks"],
  },
  pprof: {
    title: "pprof",
    suffix: "pb.gz",
    purpose: "Instructions and calls, for pprof and profile stores",
    use: (out) => `go tool pprof -top ${out}`,
  },
  fdata: {
    title: "fdata",
    suffix: "fdata",
    purpose: "Branches and calls, for llvm-bolt",
    use: (out, program) => `llvm-bolt ${program} -data=${out} -reorder-blocks=ext-tsp -o ${program}.bolt`,
    needs: ["has_counts"],
  },
  "call-graph-object": {
    title: "Call-graph object",
    suffix: "call-graph.o",
    purpose: "Steers lld's function order when linked beside -ffunction-sections code",
    use: (out) => `cc -fuse-ld=lld $OBJECTS ${out}`,
    needs: ["has_counts", "has_names"],
  },
  "call-graph-order": {
    title: "Call-graph order",
    suffix: "call-graph.txt",
    purpose: "The same as text, which also reaches static functions",
    use: (out) => `cc -fuse-ld=lld -Wl,--call-graph-ordering-file=${out} $OBJECTS`,
    needs: ["has_counts", "has_names"],
  },
  "symbol-order": {
    title: "Symbol order",
    suffix: "symbols.txt",
    purpose: "The functions that ran, each near its most frequent caller",
    use: (out) => `cc -fuse-ld=lld -Wl,--symbol-ordering-file=${out} $OBJECTS`,
    needs: ["has_counts", "has_names"],
  },
  json: {
    title: "JSON",
    suffix: "json",
    purpose: "Every function, with its blocks, branches, callers and callees",
    use: () => "",
  },
};

const LACKS = {
  has_counts: "Needs a profile in edges or calls mode",
  has_blocks: "Needs a profile in coverage or edges mode",
  has_lines: "Needs DWARF or a debug file",
  has_names: "Needs symbols or a debug file",
};

/** The formats that can hold several modules. */
const OF_MANY = ["perfetto", "folded", "lcov", "drcov", "pprof", "json"];

/** `summaries` are those of the modules in the report. */
export function Exports({ report, summaries }: { report: Report; summaries: ProfileSummary[] }) {
  const program = useSession(({ original }) => (report.module && original ? safeFileName(original.name) : "modules"));
  const all = summaries.some(({ has_trace }) => has_trace) ? { ...TRACE_EXPORTS, ...EXPORTS } : EXPORTS;
  const formats = Object.entries(all).filter(([format]) => report.module !== undefined || OF_MANY.includes(format));
  const contents = (format: string) =>
    format in TRACE_EXPORTS
      ? report.ask("exportTrace", format as TraceFormat)
      : report.ask("exportProfile", format as ExportFormat);
  return (
    <Panel title="Export" className="grow">
      <ul className="file-list exports scrolls">
        {formats.map(([format, { title, suffix, purpose, use, needs }]) => {
          const name = `${program}.${suffix}`;
          const isCoverage = summaries.every(({ is_coverage }) => is_coverage);
          const lack =
            format === "pprof" && isCoverage
              ? "has_counts"
              : needs?.find((need) => !summaries.some((summary) => summary[need]));
          return (
            <li key={format}>
              <div className="grow">
                <b>{title}</b> <span className="muted">{purpose}</span>
                <pre>{use(name, program)}</pre>
              </div>
              {lack ? (
                <span className="tag">{LACKS[lack]}</span>
              ) : (
                <DownloadButton name={name} contents={() => contents(format)}>
                  {title}
                </DownloadButton>
              )}
            </li>
          );
        })}
      </ul>
    </Panel>
  );
}
