// The report on all modules: each one's share, and the hottest functions of them all.

import type { FunctionOrder, FunctionQuery, ModuleFunction, ModuleShare, ModulesSummary } from "#core";
import { FunctionName } from "../../components/FunctionName";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import type { Report } from "../../engine/Workspace";
import { formatPercent } from "../../format";
import { linkWith, navigate, useOption, useRoute } from "../../router";
import { choose } from "../../session";
import { fileOfModule, ModuleLink } from "../files/ModuleLink";
import { formatTime } from "../trace/time";
import { CountBar, countWidth, coverageText } from "./counts";
import { functionLinkIn } from "./links";

const MEASURES = { instructions: "Instructions", calls: "Calls", bytes: "Bytes run", time: "Own time" };

export function totalOf({ shares }: ModulesSummary, what: "calls" | "instructions") {
  const counts = shares.map(({ summary }) => summary[what]);
  return { value: counts.reduce((sum, { value }) => sum + value, 0), exact: counts.every(({ exact }) => exact) };
}

export function Modules({ report, summary }: { report: Report; summary: ModulesSummary }) {
  return (
    <div className="columns grow all-modules">
      <Shares summary={summary} />
      <Hottest report={report} summary={summary} />
    </div>
  );
}

function Shares({ summary: { shares, identities, measure, uncounted } }: { summary: ModulesSummary }) {
  const whole = shares.reduce((sum, { amount }) => sum + amount.value, 0);
  const columns: Column<ModuleShare>[] = [
    {
      title: "Module",
      width: "1fr",
      cell: ({ name, module }) => (
        <ModuleLink id={fileOfModule(identities[module])} link="#/profile">
          <Name>{name}</Name>
        </ModuleLink>
      ),
    },
    measure === "bytes"
      ? { title: "Code run", width: "9ch", align: "right", cell: ({ summary }) => coverageText(summary) }
      : {
          title: "Share",
          width: "6ch",
          align: "right",
          cell: ({ amount }) => formatPercent(amount.value / (whole || 1)),
        },
    {
      title: MEASURES[measure],
      width: countWidth(whole, 12),
      align: "right",
      cell: ({ amount }) => (measure === "time" ? formatTime(amount.value) : <CountBar count={amount} whole={whole} />),
    },
  ];
  return (
    <Panel title="Modules" className="grow">
      <VirtualTable label="Shares of modules" rows={shares} columns={columns} />
      {uncounted.length > 0 && (
        <p className="muted padded uncounted scrolls" tabIndex={0}>
          Not counted: <Name>{uncounted.map(({ name }) => name).join(", ")}</Name>
        </p>
      )}
    </Panel>
  );
}

const CODE_RUN: Column<ModuleFunction, FunctionOrder> = {
  title: "Code run",
  sortKey: "coverage",
  width: "11ch",
  align: "right",
  cell: (row) => coverageText(row.function),
};

function Hottest({ report, summary }: { report: Report; summary: ModulesSummary }) {
  const orders =
    summary.measure === "instructions" ? { instructions: "Instructions", calls: "Calls" } : { calls: "Calls" };
  const order = useOption("order", orders as Record<"instructions" | "calls", string>);
  const isCoverage = summary.measure === "bytes";
  const column = isCoverage ? "coverage" : order;
  const query: FunctionQuery = { text: useRoute().params.find ?? "", set: "all", order: column, reversed: false };
  const names = new Map(summary.shares.map(({ module, name }) => [module, name]));
  const fileOf = (module: number) => fileOfModule(summary.identities[module]);
  const columns: Column<ModuleFunction, FunctionOrder>[] = [
    {
      title: "Function",
      width: "2fr",
      cell: ({ module, function: { name, hint, address } }) => (
        <ModuleLink id={fileOf(module)} link={functionLinkIn(address)}>
          <FunctionName name={name} hint={hint} />
        </ModuleLink>
      ),
    },
    ...(isCoverage ? [CODE_RUN] : []),
    ...(Object.keys(isCoverage ? {} : orders) as (typeof order)[]).map(
      (what): Column<ModuleFunction, FunctionOrder> => {
        const whole = totalOf(summary, what).value;
        return {
          title: MEASURES[what],
          sortKey: what,
          width: countWidth(whole, what === "calls" ? 8 : 14),
          align: "right",
          cell: (row) => <CountBar count={row.function[what]} whole={whole} />,
        };
      },
    ),
    { title: "Module", width: "1fr", cell: ({ module }) => <Name>{names.get(module)}</Name> },
  ];
  return (
    <Panel title="Functions" tools={<SearchBox label="Find a function" />} className="grow function-detail">
      <VirtualTable
        label="Hottest functions"
        rows={{
          key: [report.id, "functionsOfAll", query],
          fetch: (start, count) => report.ask("functionsOfAll", query, start, count),
        }}
        columns={columns}
        onActivate={(row) => void choose(fileOf(row.module), functionLinkIn(row.function.address))}
        sort={{ column, descending: true }}
        onSort={({ column }) => navigate(linkWith({ order: column }))}
      />
    </Panel>
  );
}
