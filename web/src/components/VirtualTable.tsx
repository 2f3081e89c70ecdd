import { ArrowDown, ArrowUp } from "lucide-react";
import {
  type CSSProperties,
  type KeyboardEvent,
  type ReactNode,
  useEffect,
  useEffectEvent,
  useId,
  useState,
} from "react";
import { useMemory } from "../router";
import { Problem } from "./Problem";
import { type RowSource, useRows } from "./useRows";
import { useRowScroller } from "./useRowScroller";
import "./VirtualTable.css";

const MOST_PASSED = 500;

export interface Column<Row, SortKey = never> {
  title: string;
  /** A CSS grid track, such as "12ch" or "2fr". A table too narrow for its fixed tracks scrolls sideways. */
  width: string;
  cell: (row: Row) => ReactNode;
  align?: "right";
  sortKey?: SortKey;
}

/** A track that fits every address of the shown file. */
export const ADDRESS_WIDTH = "var(--address-width)";

export interface Sort<SortKey> {
  column: SortKey;
  descending: boolean;
}

interface Props<Row, SortKey> {
  label: string;
  rows: RowSource<Row>;
  columns: readonly Column<Row, SortKey>[];
  /** The selected row's position. The table scrolls to it whenever it changes. */
  selectedIndex?: number | null;
  /** `stepping` is true for the arrow keys, whose every stop does not deserve a place in the history. */
  onSelect?: (row: Row, how: { index: number; stepping: boolean }) => void;
  /** Enter, or a double click. */
  onActivate?: (row: Row) => void;
  sort?: Sort<SortKey>;
  onSort?: (sort: Sort<SortKey>) => void;
  rowClass?: (row: Row) => string | undefined;
  empty?: ReactNode;
}

/** A table of any length that fills its parent, draws only the rows in sight, and is steered by the arrow keys. */
export function VirtualTable<Row, SortKey = never>(props: Props<Row, SortKey>) {
  const { label, columns, onSelect, onActivate, rowClass, empty = "Nothing matches." } = props;
  const id = useId();
  const [total, setTotal] = useState(0);
  const { ref, bodyHeight, visible, rowsPerScreen, reveal } = useRowScroller(total);
  const rows = useRows(props.rows, visible[0]?.index ?? 0, visible.at(-1)?.index ?? 0);

  // The cursor runs ahead of the selection, which has to wait for its row to arrive.
  const [cursor, setCursor] = useState<{ index: number; announced: boolean }>();
  const selectedIndex = props.selectedIndex ?? undefined;
  const [followed, setFollowed] = useState<number>();
  // While a key is held, the selection comes to rows that the cursor has already left.
  const [passed, setPassed] = useState<number[]>([]);
  const isAwaited = selectedIndex === undefined && passed.length > 0;
  if (selectedIndex !== followed && !isAwaited) {
    setFollowed(selectedIndex);
    const echo = selectedIndex === undefined ? -1 : passed.indexOf(selectedIndex);
    const hasCaughtUp = cursor?.announced && cursor.index === selectedIndex;
    setPassed(echo < 0 || hasCaughtUp ? [] : passed.slice(echo + 1));
    if (echo < 0) setCursor(selectedIndex === undefined ? undefined : { index: selectedIndex, announced: true });
  }

  // After Back the table is as it was left, as soon as its rows are there and until the user steers it.
  const remembered = useMemory(`table ${label}`, () => ({
    total,
    index: cursor?.index,
    top: ref.current?.scrollTop,
    left: ref.current?.scrollLeft,
    focused: ref.current?.contains(document.activeElement),
  }));
  const [steeredFrom, setSteeredFrom] = useState<typeof remembered>();
  const restoring = remembered?.total === total && remembered !== steeredFrom ? remembered : undefined;
  const [restored, setRestored] = useState<typeof remembered>();
  if (rows.total !== undefined && rows.total !== total) {
    setTotal(rows.total);
    // Among other rows, the cursor's position would mean another row.
    if (selectedIndex === undefined) setCursor(undefined);
    setPassed([]);
  } else if (restoring && restoring !== restored) {
    setRestored(restoring);
    setCursor(restoring.index === undefined ? undefined : { index: restoring.index, announced: true });
  }
  const current = cursor?.index;
  const currentRow = current === undefined ? undefined : rows.at(current);

  const scroll = useEffectEvent(() => {
    if (restoring && restoring.index === current) ref.current?.scrollTo({ top: restoring.top, left: restoring.left });
    else if (current === undefined) ref.current?.scrollTo({ top: 0 });
    else reveal(current);
  });
  useEffect(() => scroll(), [current, total, reveal, restored]);
  useEffect(() => {
    if (restored?.focused) ref.current?.focus({ preventScroll: true });
  }, [restored, ref]);

  function steer(index: number, announced: boolean): void {
    setSteeredFrom(remembered);
    setCursor({ index, announced });
  }

  const announce = useEffectEvent((row: Row, index: number) => {
    setCursor((now) => (now?.index === index ? { index, announced: true } : now));
    setPassed([...passed.slice(-MOST_PASSED), index]);
    onSelect?.(row, { index, stepping: true });
  });
  useEffect(() => {
    if (cursor && !cursor.announced && currentRow !== undefined) announce(currentRow, cursor.index);
  }, [cursor, currentRow]);

  function onKeyDown(event: KeyboardEvent) {
    if (event.target !== event.currentTarget || event.altKey || total === 0) return;
    if (event.key === "Enter" && currentRow !== undefined) onActivate?.(currentRow);
    const step = stepFor(event.key, rowsPerScreen);
    if (step === undefined || !(onSelect ?? onActivate)) return;
    event.preventDefault();
    steer(Math.min(Math.max((current ?? -1) + step, 0), total - 1), false);
  }

  const leastWidths = columns.map(({ width }) => (width.endsWith("fr") ? "var(--least-column)" : width));
  const gridTemplateColumns = columns
    .map(({ width }, index) => `minmax(${leastWidths[index] ?? 0}, ${width})`)
    .join(" ");
  const minWidth = `calc(${leastWidths.join(" + ")} + ${columns.length + 1} * var(--column-gap))`;
  return (
    <div className="table-frame" style={{ "--rows": total } as CSSProperties}>
      <div
        ref={ref}
        className="table"
        role="grid"
        tabIndex={0}
        aria-label={label}
        aria-rowcount={total + 1}
        aria-busy={rows.loading}
        aria-activedescendant={visible.some(({ index }) => index === current) ? id : undefined}
        onKeyDown={onKeyDown}
        onBlur={() => setPassed([])}
      >
        <div role="row" aria-rowindex={1} className="table-row table-head" style={{ gridTemplateColumns, minWidth }}>
          {columns.map((column) => (
            <Heading key={column.title} column={column} sort={props.sort} onSort={props.onSort} />
          ))}
        </div>
        <div role="rowgroup" className="table-body" style={{ height: bodyHeight, minWidth }}>
          {visible.map(({ index, top }) => {
            const row = rows.at(index);
            return (
              <div
                key={index}
                id={index === current ? id : undefined}
                role="row"
                aria-rowindex={index + 2}
                aria-selected={index === current}
                className={`table-row ${(row !== undefined && rowClass?.(row)) || ""}`}
                style={{ gridTemplateColumns, top }}
                onClick={({ target }) => {
                  if (row === undefined || (target as Element).closest("button")) return;
                  if (onSelect ?? onActivate) steer(index, true);
                  // A link takes the step in the history, and Back then finds its row selected.
                  onSelect?.(row, { index, stepping: (target as Element).closest("a") !== null });
                }}
                onDoubleClick={() => row !== undefined && onActivate?.(row)}
              >
                {columns.map(({ title, align, cell }) => (
                  <div key={title} role="gridcell" className={align}>
                    {row !== undefined && cell(row)}
                  </div>
                ))}
              </div>
            );
          })}
        </div>
      </div>
      {(rows.error ?? total === 0) && (
        <div className="table-message">
          {rows.error ? <Problem error={rows.error} /> : rows.loading ? "Loading…" : empty}
        </div>
      )}
    </div>
  );
}

function stepFor(key: string, rowsPerScreen: number): number | undefined {
  const steps: Record<string, number> = {
    ArrowDown: 1,
    ArrowUp: -1,
    PageDown: rowsPerScreen,
    PageUp: -rowsPerScreen,
    End: Infinity,
    Home: -Infinity,
  };
  return steps[key];
}

type HeadingProps<Row, SortKey> = { column: Column<Row, SortKey> } & Pick<Props<Row, SortKey>, "sort" | "onSort">;

function Heading<Row, SortKey>({ column: { title, align, sortKey }, sort, onSort }: HeadingProps<Row, SortKey>) {
  const active = sort !== undefined && sort.column === sortKey;
  const Arrow = sort?.descending ? ArrowDown : ArrowUp;
  return (
    <div
      role="columnheader"
      className={align}
      aria-sort={active ? (sort.descending ? "descending" : "ascending") : undefined}
    >
      {sortKey === undefined ? (
        title
      ) : (
        <button onClick={() => onSort?.({ column: sortKey, descending: active && !sort.descending })}>
          {title}
          {active && <Arrow size={12} />}
        </button>
      )}
    </div>
  );
}
