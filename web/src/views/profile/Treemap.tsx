import { hierarchy, type HierarchyRectangularNode, treemap } from "d3-hierarchy";
import { ChevronRight } from "lucide-react";
import { type CSSProperties, useMemo, useState } from "react";
import type { CodeTile, Counted, TileArea } from "#core";
import { Choice } from "../../components/Choice";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { useSize } from "../../components/useSize";
import type { Report } from "../../engine/Workspace";
import { useAnswer } from "../../engine/useAnswer";
import { formatSize, plural, printable } from "../../format";
import { linkWith, navigate, useOption, useRoute } from "../../router";
import { choose } from "../../session";
import { fileOfModule } from "../files/ModuleLink";
import { countText, coverageOf, coverageText, heat } from "./counts";
import { functionLink } from "./links";

const AREAS: Record<TileArea, string> = { size: "Size", instructions: "Instructions", calls: "Calls" };
const COLOURS = { heat: "Heat", coverage: "Coverage" };
const HEADING_HEIGHT = 17;
const PATH_SEPARATOR = "::";

type Node = HierarchyRectangularNode<CodeTile>;

export function Treemap({
  report,
  hasBlocks,
  isCoverage,
}: {
  report: Report;
  hasBlocks: boolean;
  isCoverage: boolean;
}) {
  const { group, skip } = useRoute().params;
  const { size, calls } = AREAS;
  const areas = (isCoverage ? { size } : hasBlocks ? AREAS : { size, calls }) as typeof AREAS;
  const area = useOption("area", areas);
  const colour = useOption("colour", COLOURS);
  const path = group?.split(PATH_SEPARATOR) ?? [];
  const answer = useAnswer(report, "profiledTreemap", [{ area, path, skip: Number(skip) >>> 0 }]);
  const identities = useAnswer(report, "modulesSummary", report.module ? undefined : []).data?.identities;
  const title = (
    <span className="breadcrumbs">
      <a href={groupLink([])}>{report.module ? "All code" : "All modules"}</a>
      {path.map((name, index) => (
        <a key={index} href={groupLink(path.slice(0, index + 1))}>
          <ChevronRight size={12} />
          <Name>{name}</Name>
        </a>
      ))}
      {skip && <span className="muted">(the smaller functions)</span>}
    </span>
  );
  const tools = !isCoverage && (
    <>
      <span className="muted">Area</span>
      <Choice
        label="Area"
        value={area}
        options={areas}
        onChange={(to) => navigate(linkWith({ area: to, skip: null }))}
      />
      {hasBlocks && (
        <>
          <span className="muted">Colour</span>
          <Choice
            label="Colour"
            value={colour}
            options={COLOURS}
            onChange={(to) => navigate(linkWith({ colour: to }))}
          />
        </>
      )}
    </>
  );
  const measure =
    isCoverage || (hasBlocks && colour === "coverage") ? "coverage" : hasBlocks ? "instructions" : "calls";
  return (
    <Panel title={title} tools={tools} className="grow">
      <Loaded answer={answer}>
        {(root) => (
          <Picture root={root} path={path} measure={measure} isCoverage={isCoverage} identities={identities} />
        )}
      </Loaded>
    </Panel>
  );
}

function groupLink(path: string[]): string {
  return linkWith({ group: path.join(PATH_SEPARATOR), skip: null });
}

type Measure = "instructions" | "calls" | "coverage";

interface PictureProps {
  root: CodeTile;
  path: string[];
  measure: Measure;
  isCoverage: boolean;
  /** Those of the modules, if the outermost tiles are modules. */
  identities?: string[];
}

function Picture({ root, path, measure, isCoverage, identities }: PictureProps) {
  const [frame, { width, height }] = useSize();
  const [pointed, setPointed] = useState<CodeTile>();
  const nodes = useMemo(() => place(root, width, height), [root, width, height]);
  const group = path.join(PATH_SEPARATOR);
  const tiles = useMemo(() => {
    const leaves = nodes.filter((node) => !node.children);
    const most = measure === "coverage" ? 1 : Math.max(1, ...leaves.map(({ data }) => average(data, measure).value));
    return nodes.map((node, index) => {
      const { className, style } = node.children ? { className: "group", style: {} } : paint(node.data, measure, most);
      const box = { left: node.x0, top: node.y0, width: node.x1 - node.x0, height: node.y1 - node.y0 };
      const point = () => setPointed(node.data);
      const link = linkOf(node, group);
      const module = node.ancestors().at(-2)?.data.module;
      const labelled = box.width > 28 && box.height >= 15 && (!node.children || hasHeading(node));
      return (
        <a
          key={index}
          className={`tile ${className}`}
          style={{ ...style, ...box }}
          href={link}
          onClick={(event) => {
            if (module === undefined) return;
            event.preventDefault();
            void choose(fileOfModule(identities?.[module]), link);
          }}
          aria-label={printable(node.data.name)}
          tabIndex={labelled ? undefined : -1}
          onPointerEnter={point}
          onFocus={point}
        >
          {labelled && printable(node.data.label)}
        </a>
      );
    });
  }, [nodes, measure, group, identities]);
  return (
    <>
      <div
        ref={frame}
        className="treemap grow"
        role="group"
        aria-label="Treemap"
        onPointerLeave={() => setPointed(undefined)}
      >
        {root.area > 0 ? tiles : <p className="placeholder">Nothing here ran.</p>}
      </div>
      <footer className="row treemap-footer">
        <Description tile={pointed ?? root} hasBlocks={measure !== "calls"} isCoverage={isCoverage} />
        <span className="legend heat-never">never ran</span>
        <span className={`legend scale ${measure === "coverage" ? "of-coverage" : ""}`}>
          {measure === "coverage" ? "partly → wholly run" : "cool → hot"}
        </span>
        <span className="legend heat-unknown">not counted</span>
      </footer>
    </>
  );
}

function hasHeading({ x0, x1, y0, y1, depth }: Node): boolean {
  return depth > 0 && x1 - x0 > 40 && y1 - y0 > 2.5 * HEADING_HEIGHT;
}

function place(root: CodeTile, width: number, height: number): Node[] {
  const tree = hierarchy(root).sum(({ children, area }) => (children.length > 0 ? 0 : area));
  const placed = treemap<CodeTile>()
    .size([width, height])
    .round(true)
    .paddingInner(1)
    .paddingOuter(2)
    .paddingTop((node) => (hasHeading(node) ? HEADING_HEIGHT : 2))(tree);
  return placed.descendants().filter(({ depth, x0, x1, y0, y1 }) => depth > 0 && x1 > x0 && y1 > y0);
}

/** By its sum, a tile of many lukewarm functions would look the hottest. */
function average(tile: CodeTile, measure: "instructions" | "calls"): Counted {
  return { ...tile[measure], value: Math.ceil(tile[measure].value / Math.max(tile.functions, 1)) };
}

function paint(tile: CodeTile, measure: Measure, most: number): { className: string; style?: CSSProperties } {
  if (measure !== "coverage") return heat(average(tile, measure), most);
  const coverage = coverageOf(tile);
  if (!tile.instructions.exact && !coverage) return { className: "heat-unknown" };
  if (!coverage) return { className: "heat-never" };
  return { className: "covered", style: { "--covered": coverage } as CSSProperties };
}

function linkOf(node: Node, group: string): string {
  const { address, skip } = node.data;
  if (address) return functionLink(address, "treemap");
  const names = node
    .ancestors()
    .reverse()
    .slice(1, typeof skip === "number" ? -1 : undefined)
    .flatMap(({ data }) => (data.module === undefined ? data.name : []));
  return linkWith({ group: [...(group ? [group] : []), ...names].join(PATH_SEPARATOR), skip, scope: null });
}

function Description({ tile, hasBlocks, isCoverage }: { tile: CodeTile; hasBlocks: boolean; isCoverage: boolean }) {
  const facts = [
    !tile.address && plural(tile.functions, "function"),
    formatSize(tile.size),
    !isCoverage && `${countText(tile.calls)} calls`,
    hasBlocks && !isCoverage && `${countText(tile.instructions)} instructions`,
    hasBlocks && coverageOf(tile) !== undefined && `${coverageText(tile)} run`,
  ];
  return (
    <p className="row grow" role="status">
      {tile.name && (
        <b className="clipped">
          <Name>{tile.name}</Name>
        </b>
      )}
      <span className="muted">{facts.filter(Boolean).join(" · ")}</span>
    </p>
  );
}
