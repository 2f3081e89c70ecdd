// Places a function's blocks and routes its edges.

import { Graph, layout } from "@dagrejs/dagre";
import type { BlockInstruction, CountedBlock, CountedCode, CountedEdge } from "#core";
import { countText } from "./counts";

/** Layout takes more than linear time, and nobody can follow a larger picture. */
const MOST_BLOCKS = 120;
const MOST_LINES = 12;
const LINE_HEIGHT = 16;
const MOST_EDGES = 300;
const CHARACTER_WIDTH = 6.7;
const LONGEST_LINE = 48;

export interface Point {
  x: number;
  y: number;
}

export interface FlowLayout {
  width: number;
  height: number;
  /** Each by its top left corner. */
  blocks: (Point & { block: CountedBlock; width: number; height: number })[];
  edges: { edge: CountedEdge; points: Point[]; label: Point }[];
}

/** Of a large function, only the entry and the hottest blocks are placed. */
export function layOut({ blocks, edges }: CountedCode, onlyRun: boolean): FlowLayout {
  const byHeat = [...blocks.entries()].sort(([a, one], [b, other]) =>
    a === 0 || b === 0 ? a - b : other.count.value - one.count.value,
  );
  const shown = new Map(
    byHeat
      .filter(([index, { count }]) => !onlyRun || index === 0 || count.value > 0)
      .slice(0, MOST_BLOCKS)
      .sort(([a], [b]) => a - b),
  );
  const between = edges
    .filter(({ from, to }) => shown.has(from) && shown.has(to))
    .sort((one, other) => other.count.value - one.count.value)
    .slice(0, MOST_EDGES);

  const graph = new Graph({ multigraph: true }).setGraph({
    nodesep: 16,
    ranksep: 28,
    edgesep: 8,
    marginx: 12,
    marginy: 12,
  });
  for (const [index, block] of shown) graph.setNode(String(index), sizeOf(block));
  for (const [index, { from, to, count }] of between.entries()) {
    // Heavier edges are kept straighter, so the hot path runs down the middle.
    const weight = 1 + Math.round(Math.log10(1 + count.value));
    const label = {
      width: countText(count).length * CHARACTER_WIDTH,
      height: 12,
      labelpos: "r",
      labeloffset: 4,
      weight,
    };
    graph.setEdge(String(from), String(to), label, String(index));
  }
  layout(graph);

  const { width = 0, height = 0 } = graph.graph() as Partial<FlowLayout>;
  return {
    width,
    height,
    blocks: [...shown].map(([index, block]) => {
      const [{ x, y }, size] = [graph.node(String(index)) as Point, sizeOf(block)];
      return { block, ...size, x: x - size.width / 2, y: y - size.height / 2 };
    }),
    edges: between.map((edge, index) => {
      const { points, x, y } = graph.edge(String(edge.from), String(edge.to), String(index)) as Point & {
        points: Point[];
      };
      return { edge, points, label: { x, y } };
    }),
  };
}

function sizeOf({ address, count, instructions }: CountedBlock): { width: number; height: number } {
  const lengths = visibleLines(instructions).map((line) => (line ? lengthOf(line) : 0));
  const longest = Math.max(address.length + countText(count).length + 3, ...lengths);
  return {
    width: Math.min(longest, LONGEST_LINE) * CHARACTER_WIDTH + 20,
    height: (lengths.length + 1) * LINE_HEIGHT + 10,
  };
}

/** As it is drawn, with its mnemonic padded. */
function lengthOf({ text, callee }: BlockInstruction): number {
  return text.replace(/^\S+/, (mnemonic) => mnemonic.padEnd(7)).length + (callee ? callee.name.length + 2 : 0);
}

/** A long block's first and last instructions, with `undefined` for those between. */
export function visibleLines<T>(instructions: T[]): (T | undefined)[] {
  if (instructions.length <= MOST_LINES) return instructions;
  return [...instructions.slice(0, MOST_LINES - 4), undefined, ...instructions.slice(-3)];
}
