import { useMemo } from "react";
import type { BlockInstruction, CountedBlock, CountedCode } from "#core";
import { Instruction } from "../../components/Instruction";
import { Name } from "../../components/Name";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { countWidth, HeatCell, highest } from "./counts";
import { functionLink } from "./links";

interface Row extends BlockInstruction {
  block: CountedBlock;
}

export function InstructionText({ text, callee }: BlockInstruction) {
  if (callee?.address)
    return <Instruction text={text} target={{ name: callee.name, link: functionLink(callee.address, undefined) }} />;
  return (
    <>
      <Instruction text={text} /> <Name>{callee?.name}</Name>
    </>
  );
}

export function Disassembly({ code: { blocks } }: { code: CountedCode }) {
  const rows = useMemo(() => blocks.flatMap((block) => block.instructions.map((one) => ({ ...one, block }))), [blocks]);
  const most = highest(blocks);
  const columns: Column<Row>[] = [
    {
      title: "Count",
      width: countWidth(most, 7),
      align: "right",
      cell: ({ block }) => <HeatCell count={block.count} most={most} />,
    },
    {
      title: "Address",
      width: `${Math.max(rows.at(-1)?.address.length ?? 0, 8)}ch`,
      cell: ({ address }) => <span className="muted">{address}</span>,
    },
    { title: "Instruction", width: "1fr", cell: (row) => <InstructionText {...row} /> },
  ];
  if (rows.some(({ line }) => line)) {
    columns.push({
      title: "Line",
      width: "17ch",
      cell: ({ line }) => (
        <div className="muted clipped keeps-end">
          <Name>{line}</Name>
        </div>
      ),
    });
  }
  return (
    <VirtualTable
      label="Disassembly with counts"
      rows={rows}
      columns={columns}
      rowClass={({ address, block }) => (address === block.address ? "block-start" : undefined)}
    />
  );
}
