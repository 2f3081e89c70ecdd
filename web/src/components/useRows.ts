import { useQueries } from "@tanstack/react-query";
import { useState } from "react";

const PAGE_ROWS = 128;

/** Rows that stay in the worker and are fetched a window at a time. `key` must change whenever they do. */
export interface RemoteRows<Row> {
  key: readonly unknown[];
  fetch: (start: number, count: number) => Promise<{ total: number; rows: Row[] }>;
}

export type RowSource<Row> = readonly Row[] | RemoteRows<Row>;

export interface Rows<Row> {
  /** Undefined until the first reply. */
  total: number | undefined;
  at: (index: number) => Row | undefined;
  /** Whether some of the wanted rows have yet to arrive. */
  loading: boolean;
  error: Error | undefined;
}

/** The rows from `first` to `last`. While new ones load the old ones stay, so that typing a filter does not flicker. */
export function useRows<Row>(source: RowSource<Row>, first: number, last: number): Rows<Row> {
  const remote = "fetch" in source ? source : undefined;
  const firstPage = Math.floor(first / PAGE_ROWS);
  const pageCount = Math.floor(last / PAGE_ROWS) - firstPage + 1;
  const pages = useQueries({
    queries: remote
      ? Array.from({ length: pageCount }, (_, index) => (firstPage + index) * PAGE_ROWS).map((start) => ({
          queryKey: [...remote.key, start],
          queryFn: async () => ({ start, ...(await remote.fetch(start, PAGE_ROWS)) }),
        }))
      : [],
  });
  const arrived = pages.flatMap((page) => page.data ?? []);
  const [previous, setPrevious] = useState(arrived);
  if (arrived.some((page) => !previous.includes(page))) setPrevious(arrived);

  if (!("fetch" in source)) {
    return { total: source.length, at: (index) => source[index], loading: false, error: undefined };
  }
  const shown = arrived.length > 0 ? arrived : previous;
  return {
    total: shown[0]?.total,
    at: (index) => shown.find(({ start }) => start === index - (index % PAGE_ROWS))?.rows[index % PAGE_ROWS],
    loading: pages.some((page) => page.isPending),
    error: pages.find((page) => page.error)?.error ?? undefined,
  };
}
