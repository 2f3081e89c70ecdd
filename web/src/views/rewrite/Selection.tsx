// Which modules a rewrite takes.

import { create } from "zustand";
import type { FileRow } from "#core";
import { Name } from "../../components/Name";
import { formatCount } from "../../format";
import { type Rewrite, useChosen, useSession } from "../../session";

/** The ids that the user has ticked, for each kind of rewrite and each archive, folder or lone file. */
const usePicks = create<Record<string, Set<string> | undefined>>(() => ({}));

export interface Selection {
  candidates: FileRow[];
  selected: FileRow[];
  select: (rows: FileRow[]) => void;
}

function treeOf({ archive, folder, id }: FileRow): string {
  return archive ?? (folder === undefined ? id : `${folder}/`);
}

/** At first it is the chosen file with the others of its archive or folder. `isWanted` narrows what can be rewritten. */
export function useSelection(kind: Rewrite, isWanted: (row: FileRow) => boolean = () => true): Selection {
  const { files } = useSession().inventory;
  const { row: chosen } = useChosen();
  const tree = chosen && treeOf(chosen);
  const key = `${kind} ${tree ?? ""}`;
  const picked = usePicks((picks) => picks[key]);
  const candidates = files.filter((row) => row.module !== undefined && row.unfit === undefined && isWanted(row));
  const isCurrent = (row: FileRow) => row === chosen || row.archive !== undefined || row.label === row.path;
  const usual = candidates.filter((row) => treeOf(row) === tree && isCurrent(row));
  // A file that cannot be rewritten stands alone, so that trying says why.
  const fallback = chosen && isWanted(chosen) ? [chosen] : [];
  const byDefault = usual.length > 0 ? usual : fallback;
  return {
    candidates,
    selected: picked && candidates.length > 1 ? candidates.filter(({ id }) => picked.has(id)) : byDefault,
    select: (rows) => usePicks.setState({ [key]: new Set(rows.map(({ id }) => id)) }),
  };
}

export function SelectionField({ selection: { candidates, selected, select } }: { selection: Selection }) {
  if (candidates.length < 2) return null;
  const ticked = new Set(selected);
  const hasAll = candidates.every((row) => ticked.has(row));
  return (
    <div className="field" role="group" aria-label="Modules to rewrite">
      <div className="row">
        <span className="grow field-title">
          Modules{" "}
          <span className="muted">
            {formatCount(selected.length)} of {formatCount(candidates.length)}
          </span>
        </span>
        <button type="button" className="quiet" onClick={() => select(hasAll ? [] : candidates)}>
          {hasAll ? "None" : "All"}
        </button>
      </div>
      <div className="module-picks scrolls">
        {candidates.map((row) => (
          <label key={row.id} className="row">
            <input
              type="checkbox"
              checked={ticked.has(row)}
              onChange={({ target }) =>
                select(candidates.filter((it) => (it === row ? target.checked : ticked.has(it))))
              }
            />
            <span className="clipped keeps-end">
              <Name>{row.label}</Name>
            </span>
          </label>
        ))}
      </div>
    </div>
  );
}
