import type { RelocationColumn, RelocationQuery } from "#core";
import { Changes } from "../../changes/Changes";
import { Panel } from "../../components/Panel";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { hex, typedHex } from "../../format";
import { type Route, useRoute } from "../../router";
import { useSelectedEntry } from "../../selection";
import { DensityStrip } from "./DensityStrip";
import { EntryPanel } from "./EntryPanel";
import { Flows } from "./Flows";
import { RelocationTable } from "./RelocationTable";
import "./relocations.css";

export function RelocationsView({ file }: { file: OpenFile }) {
  const { params } = useRoute();
  const query = queryOf(params);
  const selectedId = useSelectedEntry(file);
  const overview = useAnswer(file, "relocationOverview", [{}]).data;
  const layout = useAnswer(file, "layout", []).data;
  const legend = (
    <>
      <span className="swatch places muted">applies</span>
      <span className="swatch targets muted">points</span>
    </>
  );
  return (
    <div className="columns grow">
      <div className="stack grow">
        <div className="columns relocation-pictures">
          <Panel title="What points where" className="grow">
            <Flows flows={overview?.flows ?? []} layout={layout} />
          </Panel>
          <Panel title="Density" tools={legend} className="grow">
            <DensityStrip file={file} filter={query.filter} layout={layout} />
          </Panel>
        </div>
        <RelocationTable file={file} query={query} overview={overview} selectedId={selectedId} />
      </div>
      <div className="stack relocation-side">
        <EntryPanel file={file} id={selectedId} />
        <Changes file={file} staysInSight />
      </div>
    </div>
  );
}

function queryOf(params: Route["params"]) {
  const { type, section, target, find, from, to, bytes, sort = "offset", descending } = params;
  const range = from && to ? { start: from, end: to } : undefined;
  const start = typedHex(params.about ?? "");
  const about = start ? { start, end: hex(BigInt(start) + BigInt(Math.trunc(Number(bytes)) || 1)) } : undefined;
  return {
    filter: { type, section, target_section: target, text: find, range, about },
    sort: sort as RelocationColumn,
    descending: descending !== undefined,
  } satisfies RelocationQuery;
}
