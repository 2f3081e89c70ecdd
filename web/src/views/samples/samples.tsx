import type { SampleSummary } from "#core";
import type { Column } from "../../components/VirtualTable";
import type { Workspace } from "../../engine/Workspace";
import { formatPercent } from "../../format";
import { useRoute } from "../../router";
import { CountBar, countWidth } from "../profile/counts";

/** The samples that are shown, and whom to ask about them. */
export interface Samples {
  workspace: Workspace;
  /** Undefined for the default. */
  event?: string;
  summary: SampleSummary;
}

/** A row without samples is blank, as a 0 would read as "never ran". */
export function sampleColumns<Row>(whole: number, samplesOf: (row: Row) => number): Column<Row>[] {
  return [
    {
      title: "Samples",
      width: countWidth(whole, 11),
      align: "right",
      cell: (row) => samplesOf(row) > 0 && <CountBar count={{ value: samplesOf(row), exact: true }} whole={whole} />,
    },
    {
      title: "Share",
      width: "7ch",
      align: "right",
      cell: (row) => samplesOf(row) > 0 && formatPercent(samplesOf(row) / whole),
    },
  ];
}

export function useNumberInRoute(name: string): number | undefined {
  const text = useRoute().params[name] ?? "";
  return /^\d{1,9}$/.test(text) ? Number(text) : undefined;
}
