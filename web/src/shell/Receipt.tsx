import { X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import type { FileRow, Standing } from "#core";
import { ObjectOffer } from "../changes/NewCode";
import { Problem } from "../components/Problem";
import { isOfferedTo, isRecording } from "../drops";
import { formatCount, plural } from "../format";
import { linkTo } from "../router";
import { useSession } from "../session";
import { FileAction, FileFacts } from "../views/files/FileList";

const MOST_LISTED = 6;
const GOOD_NEWS_MS = 6000;
const URGENCY: Standing[] = ["refused", "idle", "taken"];

function dismiss(): void {
  useSession.setState({ receipt: undefined });
}

/** What became of each file of the last drop. It leaves by itself only if all were taken, and it offers nothing. */
export function Receipt({ ids }: { ids: string[] }) {
  const { rows, chosen, original } = useSession();
  const files = ids.flatMap((id) => rows.get(id) ?? []);
  const left = files.filter(({ standing }) => standing === "refused").length;
  const isOffer = (row: FileRow) => isOfferedTo(row, rows.get(chosen ?? ""));
  const isGoodNews = files.every((row) => row.standing === "taken" && !isOffer(row));
  const frame = useRef<HTMLElement>(null);
  const [isPointedAt, setPointedAt] = useState(false);
  useEffect(() => {
    const onPress = ({ target }: Event) => frame.current?.contains(target as Node) || dismiss();
    const timer = isGoodNews && !isPointedAt ? setTimeout(dismiss, GOOD_NEWS_MS) : undefined;
    addEventListener("click", onPress);
    return () => {
      clearTimeout(timer);
      removeEventListener("click", onPress);
    };
  }, [ids, isGoodNews, isPointedAt]);
  if (files.length === 0) return null;

  // A folder's pictures and scripts are less news than its programs and profiles.
  const rank = (row: FileRow) =>
    URGENCY.indexOf(row.standing) + (row.folder !== undefined && !row.is_elf && !isRecording(row) ? URGENCY.length : 0);
  // The Profile and Optimize views raise a refused recording themselves.
  const isAlarming = (row: FileRow) =>
    row.standing === "refused" && row.folder === undefined && !(isRecording(row) && chosen);
  return (
    <section
      ref={frame}
      className="notice receipt"
      aria-label="Dropped files"
      aria-live="polite"
      onPointerEnter={() => setPointedAt(true)}
      onPointerLeave={() => setPointedAt(false)}
    >
      <header className="row">
        <h2 className="grow">
          {left === 0
            ? `${plural(files.length, "file")} added`
            : `${formatCount(left)} of ${plural(files.length, "file")} not taken`}
        </h2>
        <a href={linkTo("files")} onClick={dismiss}>
          {files.length > MOST_LISTED ? `See all ${formatCount(files.length)}` : "Manage"}
        </a>
        <button className="quiet" aria-label="Dismiss" onClick={dismiss}>
          <X size={16} />
        </button>
      </header>
      <ul>
        {files
          .toSorted((one, other) => rank(one) - rank(other))
          .slice(0, MOST_LISTED)
          .map((row) => (
            <li key={row.id} className="row">
              {isAlarming(row) ? <Problem error={`${row.label}: ${row.note}`} /> : <FileFacts row={row} />}
              <FileAction row={row} onDone={dismiss} />
              {original && isOffer(row) && <ObjectOffer file={original} row={row} onDone={dismiss} />}
            </li>
          ))}
      </ul>
    </section>
  );
}
