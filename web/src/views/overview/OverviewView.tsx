import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { DynamicRow, Finding, Severity, Summary } from "#core";
import { loaderFacts } from "../../changes/loaderFacts";
import { SampleChange } from "../../changes/SampleChange";
import { Facts } from "../../components/Facts";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { type Column, VirtualTable } from "../../components/VirtualTable";
import { Warnings } from "../../components/Warnings";
import { useEdits } from "../../edits";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatSize, plural, printable } from "../../format";
import { linkTo, linkWith, selection } from "../../router";
import "./overview.css";

/** Checking reads every unwind record, and the other views would wait behind it. */
const LARGEST_CHECKED_UNASKED = 50_000_000;

const SEVERITY_ICONS = { error: CircleAlert, warning: TriangleAlert, note: Info } satisfies Record<Severity, unknown>;

function dynamicColumns(rows: DynamicRow[]): Column<DynamicRow>[] {
  const widest = (key: "tag" | "value") => `${rows.reduce((most, row) => Math.max(most, row[key].length), 8) + 0.25}ch`;
  return [
    { title: "Tag", width: widest("tag"), cell: ({ tag }) => tag },
    { title: "Value", width: widest("value"), align: "right", cell: ({ value }) => value },
    { title: "Meaning", width: "1fr", cell: ({ meaning }) => <Name>{meaning}</Name> },
  ];
}

export function OverviewView({ file }: { file: OpenFile }) {
  const unfit = useAnswer(file, "unfit", []).data;
  const isEdited = useEdits(file).list.length > 0;
  return (
    <Loaded answer={useAnswer(file, "summary", [])}>
      {(summary) => (
        <div className="columns grow">
          <Panel
            title="File"
            className="grow"
            tools={
              unfit === null && (
                <a className="button primary" href={linkTo("instrument")}>
                  Instrument it…
                </a>
              )
            }
          >
            {unfit && isOriginalModule(summary) && (
              <Warnings warnings={[`This file cannot be instrumented: ${unfit}`]} />
            )}
            <Identity file={file} summary={summary} />
          </Panel>
          <div className="stack grow">
            <Panel title="Checks" className="checks">
              <Checks file={file} diagnostics={summary.diagnostics} />
            </Panel>
            <Panel
              title="Dynamic section"
              tools={isEdited && <span className="tag">before the changes</span>}
              className="grow"
            >
              <VirtualTable
                label="Dynamic section"
                rows={summary.dynamic}
                columns={dynamicColumns(summary.dynamic)}
                empty="This file has none."
              />
            </Panel>
          </div>
        </div>
      )}
    </Loaded>
  );
}

function isOriginalModule({ kind, rewritten }: Summary): boolean {
  return !rewritten && !["object", "core", "unknown"].includes(kind);
}

function Identity({ file, summary }: { file: OpenFile; summary: Summary }) {
  const loaderView = useAnswer(file, "loaderView", []).data;
  const { entry, tables, notes, symbol_count, dynamic_symbol_count } = summary;
  const code = (text?: string) => text && <code>{printable(text)}</code>;
  const bytesLink = (offset: string, size: number, text: string) => (
    <a href={linkWith(selection({ offset, size }))}>{code(text)}</a>
  );
  return (
    <div className="identity stack padded scrolls" tabIndex={0}>
      <h3>
        {summary.machine} {summary.description}
      </h3>
      <div className="row">
        <span className="tag">{summary.bits}-bit</span>
        <span className="tag">{summary.big_endian ? "big" : "little"}-endian</span>
        <span className="tag">{summary.stripped ? "stripped" : "has symbols"}</span>
        {summary.has_debug_info && <span className="tag">has DWARF</span>}
        {summary.rewritten && <span className="tag good">rewritten by bolt-web</span>}
      </div>
      <SampleChange file={file} />
      <Facts
        facts={{
          Size: plural(summary.size, "byte"),
          Appended: summary.appended > 0 && `${formatSize(summary.appended)} after the ELF image`,
          "Entry point": entry && <a href={linkTo("functions", selection({ address: entry }))}>{code(entry)}</a>,
          ...loaderFacts(file, summary, loaderView),
          "Build id": code(summary.build_id),
          Symbols: (
            <a href={linkTo("symbols")}>
              {formatCount(symbol_count)} static, {formatCount(dynamic_symbol_count)} dynamic
            </a>
          ),
          Relocations: (
            <>
              <a href={linkTo("relocations")}>{plural(summary.relocation_count, "relocation")}</a>
              <FirstFew items={tables}>
                {({ name, offset, size, count, encoding }) => (
                  <>
                    {bytesLink(offset, size, name)}{" "}
                    <span className="muted">{`${formatCount(count)} as ${encoding}`}</span>
                  </>
                )}
              </FirstFew>
            </>
          ),
          Notes: notes.length > 0 && (
            <FirstFew items={notes}>
              {({ owner, type, offset, size }) => bytesLink(offset, size, `${type} (${owner})`)}
            </FirstFew>
          ),
        }}
      />
    </div>
  );
}

/** An object file can have a relocation table for each of thousands of functions. */
function FirstFew<Item>({ items, children }: { items: Item[]; children: (item: Item) => ReactNode }) {
  const shown = items.slice(0, 6);
  return (
    <>
      {shown.map((item, index) => (
        <div key={index}>{children(item)}</div>
      ))}
      {items.length > shown.length && <div className="muted">and {formatCount(items.length - shown.length)} more</div>}
    </>
  );
}

function Checks({ file, diagnostics }: { file: OpenFile; diagnostics: string[] }) {
  const [wanted, setWanted] = useState(file.source.size <= LARGEST_CHECKED_UNASKED);
  const findings = useAnswer(file, "check", wanted ? [] : undefined);
  const unreported = diagnostics.filter((text) => !findings.data?.some(({ message }) => message.includes(text)));
  return (
    <div className="stack padded scrolls" tabIndex={0}>
      {wanted ? (
        <Loaded answer={findings}>
          {(all) =>
            all.length + diagnostics.length === 0 ? (
              <p className="callout good">
                <CircleCheck size={16} />
                Nothing here would upset a loader or an unwinder.
              </p>
            ) : (
              all.map((finding, index) => <FindingCallout key={index} {...finding} />)
            )
          }
        </Loaded>
      ) : (
        <button onClick={() => setWanted(true)}>Check this large file</button>
      )}
      <FirstFew items={unreported}>
        {(message) => <FindingCallout severity="error" message={message} count={1} />}
      </FirstFew>
    </div>
  );
}

function FindingCallout({
  severity,
  message,
  address,
  count,
}: Omit<Finding, "code" | "address"> & { address?: string }) {
  const Icon = SEVERITY_ICONS[severity];
  return (
    <p className={`callout ${severity}`}>
      <Icon size={16} aria-label={severity} role="img" />
      <span>
        {printable(message)} {count > 1 && `(${plural(count, "case")}) `}
        {address && <a href={linkTo("layout", selection({ address }))}>Show</a>}
      </span>
    </p>
  );
}
