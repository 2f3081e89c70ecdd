import { useQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import type { CodeLine, Disassembly } from "#core";
import { FunctionActions } from "../../changes/FunctionActions";
import { InstructionActions } from "../../changes/InstructionActions";
import { Choice } from "../../components/Choice";
import { Instruction } from "../../components/Instruction";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { hex, hexBytes, printable } from "../../format";
import { linkTo, linkWith, navigate, type Params, selection, useOption } from "../../router";
import { entrySelection, linkToUsers, select, showing, spotSelection, within } from "../../selection";
import { useSession } from "../../session";
import { type LinePair, sideBySide } from "./sideBySide";

/** The parameters that select the code at a position. */
type AtPosition = (position: string, size?: number) => Params;

interface Props {
  file: OpenFile;
  start?: string;
  selected?: string;
  atPosition: AtPosition;
}

/** One function's instructions; after a change or a rewrite, beside the new ones. */
export function Listing({ file, start, selected, atPosition }: Props) {
  const { data: code, error, isLoading } = useAnswer(file, "disassemble", start ? [start] : undefined);
  const rewritten = useSession((session) => (session.rewritten === file ? undefined : session.rewritten));
  const changed = useChanged(file, code);
  const beside: Record<string, string> = {
    ...(changed && { changed: "Beside the change" }),
    ...(rewritten && { both: "Beside its copy" }),
  };
  const shown = useOption<string>("code", { ...beside, alone: "Alone" });
  const moved = useCopy(shown === "both" ? rewritten : undefined, code);
  const copy = shown === "changed" ? changed : moved;
  const canChange = useAnswer(file, "unfit", []).data === null;
  const rows = useMemo<LinePair[]>(
    () => (copy ? sideBySide(code?.lines ?? [], copy) : (code?.lines.map((original) => ({ original })) ?? [])),
    [code, copy],
  );
  const index = useMemo(
    () => rows.findIndex(({ original }) => within(selected, original?.position, original?.bytes.length ?? 0)),
    [rows, selected],
  );
  const line = rows[index]?.original;
  const jumpedTo = line?.target?.code;

  const own = lineColumns("original", file, atPosition, copy ? "Original" : "Instruction");
  const other =
    shown === "changed"
      ? lineColumns("copy", undefined, atPosition, "Changed")
      : lineColumns("copy", rewritten, atPosition, "Rewritten");
  const columns = copy ? [...own, ...other] : withBytes(own);
  const tools = (
    <>
      {code?.function.fragment && <span className="tag">part of another function</span>}
      {code?.truncated && <span className="tag warning">cut short</span>}
      {rewritten && copy === null && <span className="tag">no copy of its own</span>}
      {code && <a href={linkToUsers(code.function.position)}>Who uses this?</a>}
      {(changed ?? rewritten) && (
        <Choice<string>
          label="Code to show"
          value={shown}
          options={{ alone: "Alone", ...beside }}
          onChange={(code) => select({ code })}
        />
      )}
    </>
  );
  return (
    <Panel
      title={<Name>{code?.function.name ?? "Code"}</Name>}
      tools={tools}
      className={`grow listing ${copy ? "compared" : ""}`}
    >
      {code?.function.skipped && (
        <p className="callout">A rewrite leaves it in place: {printable(code.function.skipped)}</p>
      )}
      <VirtualTable
        label="Disassembly"
        rows={rows}
        columns={columns}
        selectedIndex={index >= 0 ? index : undefined}
        onSelect={({ original }, how) => original && select(atPosition(original.position, original.bytes.length), how)}
        onActivate={({ original }) => {
          const link = original && targetLink(file, original, atPosition);
          if (link) navigate(link);
        }}
        rowClass={({ original, copy }) =>
          copy && !copy.origin ? "added" : original && original.position === jumpedTo ? "jumped-to" : undefined
        }
        empty={
          error
            ? `Pick a function: ${printable(error.message)}`
            : isLoading || (start === undefined && selected)
              ? "Loading…"
              : "Pick a function."
        }
      />
      {code && canChange && (
        <div className="actions">
          {!code.function.fragment && (
            <FunctionActions file={file} target={code.function.position} name={code.function.name} />
          )}
          {line && <InstructionActions file={file} line={line} />}
        </div>
      )}
    </Panel>
  );
}

/** The function as the edits leave it, if they change it. */
function useChanged(file: OpenFile, code: Disassembly | undefined): CodeLine[] | undefined {
  const { data, isPlaceholderData } = useAnswer(file, "disassembleChanged", code && [code.function.position]);
  return data?.length && !isPlaceholderData ? data : undefined;
}

/** The function's copy in the rewritten file, or null if it has none. */
function useCopy(rewritten: OpenFile | undefined, code: Disassembly | undefined): CodeLine[] | null | undefined {
  return useQuery({
    queryKey: [rewritten?.id, "copy", code?.function.position],
    async queryFn() {
      const { position: start = "0", size = 0 } = code?.function ?? {};
      const lines = await rewritten?.ask("disassembleCopy", { start, end: hex(BigInt(start) + BigInt(size)) });
      return lines?.length ? lines : null;
    },
    enabled: rewritten !== undefined && code !== undefined,
  }).data;
}

function targetLink(file: OpenFile, { target, relocation }: CodeLine, atPosition: AtPosition): string | undefined {
  if (target?.code) return linkWith({ ...showing(file), ...atPosition(target.code) });
  if (target?.spot) return linkTo("layout", { ...showing(file), ...spotSelection(target.spot) });
  return relocation === undefined
    ? undefined
    : linkTo("relocations", { ...showing(file), ...selection({}), ...entrySelection(file, relocation) });
}

/** Changed code is in no open `file`, so it has no links. */
function lineColumns(
  side: keyof LinePair,
  file: OpenFile | undefined,
  atPosition: AtPosition,
  title: string,
): Column<LinePair>[] {
  const instruction = (line: CodeLine) => {
    const link = file && targetLink(file, line, atPosition);
    return (
      <span title={printable(`${line.text} ${line.target?.name ?? ""}`)}>
        <Instruction
          text={line.text}
          target={link || (!file && line.target) ? { name: line.target?.name ?? "relocation", link } : undefined}
        />
      </span>
    );
  };
  return [
    {
      title: side === "copy" ? (file ? "Moved to" : "Now at") : "Position",
      width: ADDRESS_WIDTH,
      align: "right",
      cell: (pair) => <span className="muted">{pair[side]?.position}</span>,
    },
    { title, width: "1fr", cell: (pair) => pair[side] && instruction(pair[side]) },
  ];
}

function withBytes(columns: Column<LinePair>[]): Column<LinePair>[] {
  return columns.toSpliced(1, 0, {
    title: "Bytes",
    width: "var(--code-bytes-width, 21ch)",
    cell: ({ original }) => <span className="muted">{hexBytes(original?.bytes ?? [])}</span>,
  });
}
