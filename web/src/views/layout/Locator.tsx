import { useEffect, useEffectEvent } from "react";
import type { Location, LocationKind } from "#core";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { SearchBox } from "../../components/SearchBox";
import { SpotLink, useSpotLinks } from "../../components/SpotLink";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { linkWith, useMemory, useRoute } from "../../router";
import { select, spotSelection } from "../../selection";

export const READINGS: Record<LocationKind, string> = {
  address: "address",
  offset: "file offset",
  run_time_address: "run-time address",
  symbol: "symbol",
  mapping: "mapping",
};

/** A search box joins pasted lines with spaces. */
const BEFORE_MAPS_LINE = /\s+(?=[0-9a-f]{4,16}-[0-9a-f]{4,16}\s+[r-][w-][x-][ps]\s)/g;

/** Converts between addresses, offsets and run-time addresses. A maps line gives the load base, which is then kept. */
export function Locator({ file }: { file: OpenFile }) {
  const { find, base } = useRoute().params;
  const linkToSpot = useSpotLinks(file);
  const text = find?.trim().replace(BEFORE_MAPS_LINE, "\n");
  const answer = useAnswer(file, "locate", text ? [{ text, load_base: base, name: file.name }] : undefined);
  const readings = answer.isPlaceholderData ? undefined : answer.data;
  const bases = readings?.filter(({ kind }) => kind === "mapping") ?? [];
  const take = ({ spot, load_base }: Location) =>
    select({ ...spotSelection(spot), base: load_base }, { stepping: true });

  const likeliest = bases.length > 1 ? undefined : readings?.[0];
  // After Back, the selection is the one that the user left.
  const left = useMemory("locator", () => ({ text }));
  const follow = useEffectEvent((reading: Location) => {
    if (left?.text !== text) take(reading);
  });
  useEffect(() => {
    if (likeliest) follow(likeliest);
  }, [likeliest]);

  return (
    <Panel title="Convert" className="locator" tools={<SearchBox label="Address, offset or /proc/PID/maps lines" />}>
      {base && (
        <p className="row">
          <span className="muted">Load base</span> <code>{base}</code>
          <a href={linkWith({ base: null, find: null })}>Forget</a>
        </p>
      )}
      {answer.error && <Problem error={answer.error} />}
      {bases.length > 1 && (
        <div className="row bases" role="group" aria-label="Load bases">
          <span>This line fits more than one load base. Paste all of the file's lines, or choose:</span>
          {bases.map((reading) => (
            <button key={reading.load_base} aria-pressed={reading.load_base === base} onClick={() => take(reading)}>
              <code>{reading.load_base}</code>
            </button>
          ))}
        </div>
      )}
      {answer.data && (
        <div className="scrolls">
          <table aria-label="Readings">
            <thead>
              <tr>
                <th>Read as</th>
                <th>Address</th>
                <th>Offset</th>
                {base && <th>Run time</th>}
                <th>Place</th>
              </tr>
            </thead>
            <tbody>
              {answer.data.map(({ kind, spot, run_time_address }, index) => (
                <tr key={index}>
                  <th>{READINGS[kind]}</th>
                  <td>{spot.address}</td>
                  <td>{spot.file_offset}</td>
                  {base && <td>{run_time_address}</td>}
                  <td className="clipped">
                    <SpotLink link={linkToSpot} spot={spot} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
    </Panel>
  );
}
