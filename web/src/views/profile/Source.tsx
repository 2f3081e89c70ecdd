import { skipToken, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { create } from "zustand";
import type { Counted, CountedFile, FileRow } from "#core";
import { FilePicker } from "../../components/FilePicker";
import { Loaded } from "../../components/Loaded";
import { Problem } from "../../components/Problem";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { takeFiles } from "../../drops";
import { changedError } from "../../engine/disk";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { formatSize, printable } from "../../format";
import { rowsWith, useSession } from "../../session";
import { countWidth, HeatCell, highest } from "./counts";

/** Lines without code are shown this far around those with it. */
const CONTEXT_LINES = 3;

/** The id of the file that the user says a path in the DWARF means. */
const useAnswers = create<Record<string, string | undefined>>(() => ({}));

interface Row {
  number: number;
  count?: Counted;
  startsPassage: boolean;
}

export function Source({ report, address, hasLines }: { report: Report; address: string; hasLines: boolean }) {
  const answer = useAnswer(report, "profiledSource", [address]);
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
              <FilePicker onPick={takeFiles}>Add source files</FilePicker>
            </div>
            <MatchedLines key={`${address} ${shown.path}`} {...shown} />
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
      <FilePicker onPick={takeFiles}>Add a debug file</FilePicker>
    </div>
  );
}

/** The lines with the text of the file that they are in, if the core or the user can tell which that is. */
function MatchedLines({ path, lines }: CountedFile) {
  const { workspace } = useSession();
  const match = useAnswer(workspace, "sourceFor", [path]).data;
  const answer = useAnswers((answers) => answers[path]);
  const candidates = rowsWith(match?.candidates ?? []);
  const source = candidates.find(({ id }) => id === answer) ?? candidates.find(({ id }) => id === match?.sure);
  return (
    <>
      {candidates.length > 0 && !match?.sure && (
        <label className="callout warning source-question">
          Which file is this? The names alone do not tell; dropping their folder would.
          <select value={source?.id ?? ""} onChange={({ target }) => useAnswers.setState({ [path]: target.value })}>
            <option value="">None of these</option>
            {candidates.map(({ id, label, size }) => (
              <option key={id} value={id}>
                {printable(label)}, {formatSize(size)}
              </option>
            ))}
          </select>
        </label>
      )}
      <Lines lines={lines} source={source} />
    </>
  );
}

function Lines({ lines, source }: { lines: CountedFile["lines"]; source?: FileRow }) {
  const file = useSession(({ workspace }) => source && workspace.original(source));
  const { data: text, error } = useQuery({
    queryKey: ["source", source?.id, file?.lastModified],
    queryFn: file
      ? async () => (await file.text().catch(() => Promise.reject(changedError(file)))).split(/\r?\n/)
      : skipToken,
  });
  const most = highest(lines);
  const columns: Column<Row>[] = [
    {
      title: "Count",
      width: countWidth(most, 7),
      align: "right",
      cell: ({ count }) => count && <HeatCell count={count} most={most} />,
    },
    { title: "Line", width: "5ch", align: "right", cell: ({ number }) => <span className="muted">{number}</span> },
    {
      title: source ? printable(source.label) : "Add this file to see its text",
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
