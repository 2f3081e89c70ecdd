import { X } from "lucide-react";
import type { SampledDetail, SampledFunction, SampledInstruction, SampledLine } from "#core";
import { Choice } from "../../components/Choice";
import { FunctionName } from "../../components/FunctionName";
import { Instruction } from "../../components/Instruction";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { useAnswer } from "../../engine/useAnswer";
import { formatPercent } from "../../format";
import { linkWith, navigate, useOption, useRoute } from "../../router";
import { sampleColumns, type Samples, useNumberInRoute } from "./samples";

export function SampledFunctions({ samples }: { samples: Samples }) {
  const { workspace, event, summary } = samples;
  const { find = "", order } = useRoute().params;
  const query = { text: find, by_total: summary.has_stacks && order === "total" };
  const id = useNumberInRoute("function");
  const detail = useAnswer(workspace, "sampledDetail", id === undefined ? undefined : [event, id]).data;
  const columns: Column<SampledFunction, string>[] = [
    { title: "Function", width: "2fr", cell: ({ name, hint }) => <FunctionName name={name} hint={hint} /> },
    ...sampleColumns<SampledFunction>(summary.samples, (row) => row.samples).map((column, index) =>
      index === 0 ? { ...column, sortKey: "own" } : column,
    ),
  ];
  if (summary.has_stacks && !detail) {
    const cell = ({ total }: SampledFunction) => total > 0 && formatPercent(total / summary.samples);
    columns.push({ title: "With callees", sortKey: "total", width: "14ch", align: "right", cell });
  }
  if (!detail)
    columns.push({ title: "Module", width: "1fr", cell: ({ module }) => <Name>{summary.modules[module]?.name}</Name> });
  return (
    <div className="columns grow">
      <Panel title="Functions" tools={<SearchBox label="Find a function" />} className="grow profiled-functions">
        <VirtualTable
          label="Sampled functions"
          rows={{
            key: [workspace.id, "sampledFunctions", event, query],
            fetch: (start, count) => workspace.ask("sampledFunctions", event, query, start, count),
          }}
          columns={columns}
          onSelect={(row, { stepping }) => navigate(linkWith({ function: row.id }), { replace: stepping })}
          sort={{ column: query.by_total ? "total" : "own", descending: true }}
          onSort={({ column }) => navigate(linkWith({ order: column }))}
        />
      </Panel>
      {detail && <Detail samples={samples} detail={detail} />}
    </div>
  );
}

function Detail({ samples, detail }: { samples: Samples; detail: SampledDetail }) {
  const { function: row, lines, callers, callees } = detail;
  const options: Record<string, string> = {
    code: "Disassembly",
    ...(lines.length > 0 && { lines: "Lines" }),
    ...(samples.summary.has_stacks && { calls: "Calls" }),
  };
  const shown = useOption("detail", options);
  const tools = (
    <>
      <Choice label="Detail" value={shown} options={options} onChange={(to) => navigate(linkWith({ detail: to }))} />
      <button className="quiet" aria-label="Close" onClick={() => navigate(linkWith({ function: null }))}>
        <X size={16} />
      </button>
    </>
  );
  const lineColumns: Column<SampledLine>[] = [
    ...sampleColumns<SampledLine>(row.samples, (line) => line.samples),
    { title: "Line", width: "1fr", cell: ({ file, line }) => <SourceLine source={[file, line]} /> },
  ];
  return (
    <Panel title={<FunctionName name={row.name} hint={row.hint} />} tools={tools} className="grow function-detail">
      {shown === "code" && <Instructions samples={samples} row={row} />}
      {shown === "lines" && <VirtualTable label="Sampled lines" rows={lines} columns={lineColumns} />}
      {shown === "calls" && <Calls title="Callers" calls={callers} whole={row.total} />}
      {shown === "calls" && <Calls title="Callees" calls={callees} whole={row.total} />}
    </Panel>
  );
}

function SourceLine({ source }: { source?: [string, number] }) {
  return (
    <div className="muted clipped keeps-end">
      <Name>{source?.join(":")}</Name>
    </div>
  );
}

function Instructions({ samples: { workspace, event }, row }: { samples: Samples; row: SampledFunction }) {
  const columns: Column<SampledInstruction>[] = [
    ...sampleColumns<SampledInstruction>(row.samples, (line) => line.samples).slice(0, 1),
    { title: "Address", width: "10ch", cell: ({ address }) => <span className="muted">{address}</span> },
    {
      title: "Instruction",
      width: "1fr",
      cell: ({ text, target }) => <Instruction text={text} target={target ? { name: target } : undefined} />,
    },
  ];
  const line: Column<SampledInstruction> = { title: "Line", width: "17ch", cell: (it) => <SourceLine {...it} /> };
  return (
    <Loaded answer={useAnswer(workspace, "sampledInstructions", [event, row.id])}>
      {(rows) => (
        <VirtualTable
          label="Disassembly with samples"
          rows={rows}
          columns={rows.some(({ source }) => source) ? [...columns, line] : columns}
          empty="These samples are in no function of the files that you dropped."
        />
      )}
    </Loaded>
  );
}

type Call = SampledDetail["callers"][number];

function Calls({ title, calls, whole }: { title: string; calls: Call[]; whole: number }) {
  const link = ([{ id, name }]: Call) => (
    <a href={linkWith({ function: id })}>
      <Name>{name}</Name>
    </a>
  );
  const columns: Column<Call>[] = [{ title, width: "1fr", cell: link }, ...sampleColumns<Call>(whole, (it) => it[1])];
  return <VirtualTable label={title} rows={calls} columns={columns} empty="No call chain shows any." />;
}
