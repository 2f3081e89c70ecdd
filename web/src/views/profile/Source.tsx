import { skipToken, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Counted, CountedFile } from "#core";
import { FilePicker } from "../../components/FilePicker";
import { Loaded } from "../../components/Loaded";
import { Problem } from "../../components/Problem";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { printable } from "../../format";
import { addDebugFiles, addSources, useSession } from "../../session";
import { HeatCell, highest } from "./counts";

/** Lines without code are shown this far around those with it. */
const CONTEXT_LINES = 3;

interface Row {
  number: number;
  count?: Counted;
  startsPassage: boolean;
}

export function Source({ file, address, hasLines }: { file: OpenFile; address: string; hasLines: boolean }) {
  const answer = useAnswer(file, "profiledSource", [address]);
  const [chosenPath, setPath] = useState<string>();
  return (
    <Loaded answer={answer}>
      {(files) => {
        const shown = files.find(({ path }) => path === chosenPath) ?? files[0];
        if (!shown) return hasLines ? <p className="placeholder">This function has no source lines.</p> : <NoLines />;
        return (
          <>
            <div className="row source-tools">
              <select
                className="grow"
                aria-label="Source file"
                value={shown.path}
                onChange={({ target }) => setPath(target.value)}
              >
                {files.map(({ path }) => (
                  <option key={path} value={path}>
                    {printable(path)}
                  </option>
                ))}
              </select>
              <FilePicker onPick={addSources}>Add source files</FilePicker>
            </div>
            <Lines key={`${address} ${shown.path}`} {...shown} />
          </>
        );
      }}
    </Loaded>
  );
}

function NoLines() {
  return (
    <div className="placeholder stack invitation">
      <p>This program has no DWARF. Its debug file or unstripped twin would give names and source lines.</p>
      <FilePicker onPick={addDebugFiles}>Add a debug file</FilePicker>
    </div>
  );
}

function Lines({ path, lines }: CountedFile) {
  const source = bestMatch(
    path,
    useSession((session) => session.sources),
  );
  const { data: text, error } = useQuery({
    queryKey: ["source", path, source?.size, source?.lastModified],
    queryFn: source ? async () => (await source.text()).split(/\r?\n/) : skipToken,
  });
  const most = highest(lines);
  const columns: Column<Row>[] = [
    {
      title: "Count",
      width: `${Math.max(most.toLocaleString("en").length + 3, 7)}ch`,
      align: "right",
      cell: ({ count }) => count && <HeatCell count={count} most={most} />,
    },
    { title: "Line", width: "5ch", align: "right", cell: ({ number }) => <span className="muted">{number}</span> },
    {
      title: text ? "Source" : "Add this file to see its text",
      width: "1fr",
      cell: ({ number }) => printable(text?.[number - 1]?.replaceAll("\t", "    ") ?? ""),
    },
  ];
  if (error) return <Problem error={error} />;
  return (
    <VirtualTable
      label="Source lines"
      rows={withContext(lines, text?.length ?? 0)}
      columns={columns}
      rowClass={({ startsPassage }) => (startsPassage ? "block-start" : undefined)}
    />
  );
}

function withContext(lines: CountedFile["lines"], lastLine: number): Row[] {
  const counts = new Map(lines.map(({ number, count }) => [number, count]));
  const around = (number: number) =>
    Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, index) => number + index - CONTEXT_LINES);
  const numbers = new Set(lines.flatMap(({ number }) => around(number)));
  return [...numbers]
    .filter((number) => counts.has(number) || (number >= 1 && number <= lastLine))
    .map((number) => ({ number, count: counts.get(number), startsPassage: !numbers.has(number - 1) }));
}

/** The file of the same name whose folders agree furthest with `path`. Only a dropped folder tells them. */
function bestMatch(path: string, sources: (File & { path?: string })[]): File | undefined {
  const wanted = path.split("/").reverse();
  const agreement = (source: File & { path?: string }) => {
    const parts = (source.path ?? source.name).split("/").reverse();
    return [...parts, undefined].findIndex((part, index) => part === undefined || part !== wanted[index]);
  };
  const named = sources.filter(({ name }) => name === wanted[0]);
  return named.sort((one, other) => agreement(one) - agreement(other)).at(-1);
}
