import { CircleAlert, CircleCheck, CircleDashed, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { FileRow, ProfileUse } from "#core";
import { Choice } from "../../components/Choice";
import { Name } from "../../components/Name";
import { Problem } from "../../components/Problem";
import { isRecording } from "../../drops";
import { importEdits } from "../../edits";
import { formatCount, formatSize, printable } from "../../format";
import { linkTo, navigate } from "../../router";
import { act, choose, removeFiles, setUse, useSession } from "../../session";
import "./files.css";

const ROWS_AT_A_TIME = 100;
const MOST_PROBLEMS = 3;
const ICONS = { taken: CircleCheck, idle: CircleDashed, refused: CircleAlert };
const FDATA_USES = { current: "Current", off: "Off" };
const PROFILE_USES: Record<ProfileUse, string> = {
  current: "Current",
  baseline: "Baseline",
  subtracted: "Subtract",
  off: "Off",
};

/** A list whose rows wrap, and so cannot be virtual. A long one grows on request. */
export function LongList<Item>(props: { label: string; items: Item[]; children: (item: Item) => ReactNode }) {
  const [shown, setShown] = useState(ROWS_AT_A_TIME);
  const hidden = props.items.length - shown;
  return (
    <ul className="file-list scrolls" aria-label={props.label}>
      {props.items.slice(0, shown).map(props.children)}
      {hidden > 0 && (
        <li>
          <button onClick={() => setShown(shown * 4)}>Show more of the other {formatCount(hidden)}</button>
        </li>
      )}
    </ul>
  );
}

export function FileList({ files }: { files: FileRow[] }) {
  return (
    <LongList label="Files" items={files}>
      {(row) => (
        <li key={row.id}>
          <FileFacts row={row} />
          <div className="row">
            {row.usage && row.belongs_to.length > 0 && (
              <Choice
                label={`Use of ${printable(row.label)}`}
                value={row.usage}
                options={(row.class === "profile" ? PROFILE_USES : FDATA_USES) as typeof PROFILE_USES}
                onChange={(usage) => void setUse(row, usage)}
              />
            )}
            <FileAction row={row} />
            <Remove row={row} />
          </div>
        </li>
      )}
    </LongList>
  );
}

export function FileFacts({ row: { label, size, standing, note } }: { row: FileRow }) {
  const Icon = ICONS[standing];
  return (
    <div className={`file-facts grow ${standing}`}>
      <Icon size={15} />
      <span className="file-name">
        <Name>{label}</Name> {size > 0 && <small className="muted">{formatSize(size)}</small>}
      </span>
      <span className="file-note">{printable(note)}</span>
    </div>
  );
}

/** What can be done with a file that has no effect by itself. */
export function FileAction({ row, onDone }: { row: FileRow; onDone?: () => void }) {
  const { chosen, original, workspace } = useSession();
  const list = row.class === "edit-list" ? workspace.original(row) : undefined;
  if (list && original) {
    const apply = async () => {
      await importEdits(original, list);
      navigate(linkTo("relocations", { file: null }));
    };
    return <button onClick={() => void act(apply).then(onDone)}>Apply</button>;
  }
  if (!row.is_elf) return null;
  if (row.id === chosen) return <span className="tag good">shown</span>;
  return (
    <button aria-label={`Show ${printable(row.label)}`} onClick={() => void choose(row.id, "#/overview").then(onDone)}>
      Show
    </button>
  );
}

export function Remove({ row }: { row: FileRow }) {
  return (
    <button className="quiet" aria-label={`Remove ${printable(row.label)}`} onClick={() => void removeFiles([row])}>
      <X size={16} />
    </button>
  );
}

/** The recordings that count for nothing. They stay in sight until removed, or else old counts would pass for theirs. */
export function UnusedRecordings() {
  const { files } = useSession().inventory;
  const unused = files.filter((row) => isRecording(row) && row.belongs_to.length === 0);
  const more = unused.length - MOST_PROBLEMS;
  return (
    <>
      {unused.slice(0, MOST_PROBLEMS).map((row) => (
        <div key={row.id} className="row unused">
          <Problem error={`${row.label}: ${row.note}`} />
          <Remove row={row} />
        </div>
      ))}
      {more > 0 && (
        <div className="row">
          <a href={linkTo("files")}>{formatCount(more)} more are not counted</a>
          <button onClick={() => void removeFiles(unused)}>Remove all {formatCount(unused.length)}</button>
        </div>
      )}
    </>
  );
}
