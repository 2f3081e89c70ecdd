// The flame graph of samples. The core leaves out the bars that would be too narrow to see, so each can be an element.

import type { CSSProperties } from "react";
import type { FlameBar } from "#core";
import { Loaded } from "../../components/Loaded";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { useAnswer } from "../../engine/useAnswer";
import { formatCount, formatPercent, plural, printable } from "../../format";
import { linkWith, useRoute } from "../../router";
import { type Samples, useNumberInRoute } from "./samples";

const HUES = ["code", "constants", "data", "tables", "accent", "good", "hot"];

export function Flames({ samples: { workspace, event, summary } }: { samples: Samples }) {
  const zoom = useNumberInRoute("zoom") ?? 0;
  const find = (useRoute().params.find ?? "").toLowerCase();
  const describe = ({ total, samples }: FlameBar) =>
    `${plural(total, "sample")} (${formatPercent(total / summary.samples)}), ${formatCount(samples)} in itself`;

  function draw(bars: FlameBar[]) {
    const focus = bars.find(({ node }) => node === zoom) ?? bars[0];
    const whole = focus?.total ?? 1;
    const style = ({ depth, start, total, function: id = 0, name }: FlameBar) =>
      ({
        "--depth": depth,
        "--hue": `var(--${name.toLowerCase().includes(find) ? HUES[id % HUES.length] : "never"})`,
        left: `${(100 * start) / whole}%`,
        width: `${100 * Math.min(total / whole, 1)}%`,
      }) as CSSProperties;
    return (
      <>
        <nav className="flames" aria-label="Flame graph">
          {bars.map((bar) => (
            <a
              key={bar.node}
              href={linkWith({ zoom: bar.node })}
              title={`${printable(bar.name)}: ${describe(bar)}`}
              style={style(bar)}
            >
              <Name>{bar.name}</Name>
            </a>
          ))}
        </nav>
        <div className="chart-status" role="status" aria-label="Selected stack">
          {focus?.function === undefined ? (
            <span className="muted">Callers are above their callees. Click a bar to zoom in on it.</span>
          ) : (
            <>
              <a className="chart-name" href={linkWith({ part: null, find: null, function: focus.function })}>
                <Name>{focus.name}</Name>
              </a>
              {describe(focus)}
            </>
          )}
        </div>
      </>
    );
  }
  return (
    <Panel title="Flame graph" tools={<SearchBox label="Highlight a function" />} className="grow">
      <Loaded answer={useAnswer(workspace, "sampledFlame", [event, zoom])}>{draw}</Loaded>
    </Panel>
  );
}
