import { useMutation } from "@tanstack/react-query";
import type { AddressSignificance, CallGraph, CallGraphEdge, XraySled } from "#core";
import { Loaded } from "../components/Loaded";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { Problem } from "../components/Problem";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../components/VirtualTable";
import { addEdits, useEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { formatCount } from "../format";
import { linkTo, selection } from "../router";
import { select } from "../selection";

const symbolLink = (name: string) => (
  <a href={linkTo("symbols", { find: name })}>
    <Name>{name}</Name>
  </a>
);

const EDGE_COLUMNS: Column<CallGraphEdge>[] = [
  { title: "Caller", width: "1fr", cell: ({ caller }) => symbolLink(caller) },
  { title: "Callee", width: "1fr", cell: ({ callee }) => symbolLink(callee) },
  { title: "Weight", width: "14ch", align: "right", cell: ({ weight }) => formatCount(weight) },
];

const SLED_COLUMNS: Column<XraySled>[] = [
  { title: "Id", width: "6ch", align: "right", cell: ({ id }) => id },
  {
    title: "Function",
    width: "1fr",
    cell: (sled) => (
      <a href={linkTo("functions", selection({ address: sled.address }))}>
        <Name>{sled.name ?? sled.function}</Name>
      </a>
    ),
  },
  { title: "Sled", width: ADDRESS_WIDTH, align: "right", cell: ({ address }) => address },
  { title: "Kind", width: "15ch", cell: ({ kind }) => kind },
  { title: "Always", width: "7ch", cell: ({ always_instrument }) => always_instrument && "yes" },
];

/** The sections that clang leaves for lld and for XRay. */
export function LlvmView({ file }: { file: OpenFile }) {
  return (
    <Loaded answer={useAnswer(file, "llvmSections", [])}>
      {({ call_graph, address_significance, xray }) => (
        <>
          <div className="columns grow">
            <CallGraphPanel file={file} graph={call_graph} />
            <SignificancePanel table={address_significance} />
          </div>
          <Panel title="XRay sleds" className="grow">
            <VirtualTable
              label="XRay sleds"
              rows={xray}
              columns={SLED_COLUMNS}
              onSelect={({ address }, how) => select(selection({ address }), how)}
              empty="None: this file was not compiled with -fxray-instrument."
            />
          </Panel>
        </>
      )}
    </Loaded>
  );
}

function CallGraphPanel({ file, graph }: { file: OpenFile; graph?: CallGraph }) {
  const upgraded = useEdits(file).list.some(({ op }) => op === "upgrade-call-graph");
  const upgrade = useMutation({ mutationFn: () => addEdits(file, [{ op: "upgrade-call-graph" }]) });
  const isOld = graph?.form === "symbol_indices" && !upgraded;
  const tools = (
    <>
      {graph && <span className={isOld ? "tag warning" : "tag"}>{isOld ? "old form" : "relocation form"}</span>}
      {isOld && (
        <button title="The relocation form survives strip" onClick={() => upgrade.mutate()}>
          Upgrade
        </button>
      )}
    </>
  );
  const problem = upgrade.error ?? graph?.problem;
  return (
    <Panel title="Call-graph profile" tools={tools} className="grow">
      {problem && <Problem error={problem} />}
      <VirtualTable
        label="Call-graph profile"
        rows={graph?.edges ?? []}
        columns={EDGE_COLUMNS}
        empty={graph ? "It has no edges." : "None: clang puts one in objects built with a profile."}
      />
    </Panel>
  );
}

function SignificancePanel({ table }: { table?: AddressSignificance }) {
  return (
    <Panel title="Symbols whose address matters" className="grow">
      {table?.problem && <Problem error={table.problem} />}
      <VirtualTable
        label="Symbols whose address matters"
        rows={table?.symbols ?? []}
        columns={[{ title: "Symbol", width: "1fr", cell: (name) => (table?.problem ? name : symbolLink(name)) }]}
        empty={table ? "The table is empty." : "None: this file has no .llvm_addrsig."}
      />
    </Panel>
  );
}
