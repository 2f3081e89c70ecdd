import type { CallRow, CallWay } from "#core";
import { Loaded } from "../../components/Loaded";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { navigate } from "../../router";
import { CountBar } from "./counts";
import { functionLink, FunctionName } from "./links";

const WAYS: Record<CallWay, string> = { direct: "", tail: "tail call", indirect: "indirect", outside: "" };

export function Calls({ report, address }: { report: Report; address: string }) {
  return (
    <Loaded answer={useAnswer(report, "profiledCalls", [address])}>
      {({ callers, callees }) => (
        <>
          <CallTable key={`callers of ${address}`} title="Callers" rows={callers} />
          <CallTable key={`callees of ${address}`} title="Callees" rows={callees} />
        </>
      )}
    </Loaded>
  );
}

function CallTable({ title, rows }: { title: string; rows: CallRow[] }) {
  const whole = rows.reduce((sum, { count }) => sum + count.value, 0);
  const columns: Column<CallRow>[] = [
    { title, width: "1fr", cell: ({ party }) => <FunctionName {...party} /> },
    { title: "How", width: "10ch", cell: ({ way }) => <span className="muted">{WAYS[way]}</span> },
    { title: "Calls", width: "16ch", align: "right", cell: ({ count }) => <CountBar count={count} whole={whole} /> },
  ];
  return (
    <VirtualTable
      label={title}
      rows={rows}
      columns={columns}
      onActivate={({ party: { address } }) => address && navigate(functionLink(address, undefined))}
      empty="None were counted."
    />
  );
}
