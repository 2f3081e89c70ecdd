import { X } from "lucide-react";
import type { FunctionRow, ProfileSummary } from "#core";
import { Choice } from "../../components/Choice";
import { Loaded } from "../../components/Loaded";
import { FunctionName } from "../../components/FunctionName";
import { Panel } from "../../components/Panel";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { linkWith, navigate, selection, useOption } from "../../router";
import { Calls } from "./Calls";
import { Disassembly } from "./Disassembly";
import { FlowGraph } from "./FlowGraph";
import { Source } from "./Source";

const OF_CODE = { graph: "Graph", code: "Disassembly", source: "Source" };
const DETAILS = { calls: "Calls", ...OF_CODE };

export function FunctionDetail({
  report,
  row,
  summary,
}: {
  report: Report;
  row: FunctionRow;
  summary: ProfileSummary;
}) {
  const details = (summary.is_coverage ? OF_CODE : DETAILS) as typeof DETAILS;
  const detail = useOption("detail", details);
  const { address } = row;
  const code = useAnswer(report, "profiledCode", detail === "graph" || detail === "code" ? [address] : undefined);
  const tools = (
    <>
      <Choice label="Detail" value={detail} options={details} onChange={(to) => navigate(linkWith({ detail: to }))} />
      <button className="quiet" aria-label="Close" onClick={() => navigate(linkWith(selection({})))}>
        <X size={16} />
      </button>
    </>
  );
  return (
    <Panel title={<FunctionName name={row.name} hint={row.hint} />} tools={tools} className="grow function-detail">
      {detail === "calls" && <Calls report={report} address={address} />}
      {detail === "graph" && (
        <Loaded answer={code}>{(data) => <FlowGraph key={data.blocks[0]?.address} code={data} />}</Loaded>
      )}
      {detail === "code" && (
        <Loaded answer={code}>{(data) => <Disassembly key={data.blocks[0]?.address} code={data} />}</Loaded>
      )}
      {detail === "source" && <Source report={report} address={address} hasLines={summary.has_lines} />}
    </Panel>
  );
}
