import { useEffect, useEffectEvent } from "react";
import type { Location, LocationKind } from "#core";
import { Panel } from "../../components/Panel";
import { Problem } from "../../components/Problem";
import { SearchBox } from "../../components/SearchBox";
import { SpotLink, useSpotLinks } from "../../components/SpotLink";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { linkWith, useRoute } from "../../router";
import { select, spotSelection } from "../../selection";

export const READINGS: Record<LocationKind, string> = {
  address: "address",
  offset: "file offset",
  run_time_address: "run-time address",
  symbol: "symbol",
  mapping: "mapping",
};

/** Converts between addresses, offsets and run-time addresses. A maps line gives the load base, which is then kept. */
export function Locator({ file }: { file: OpenFile }) {
  const { find, base } = useRoute().params;
  const linkToSpot = useSpotLinks(file);
  const answer = useAnswer(file, "locate", find?.trim() ? [{ text: find, load_base: base }] : undefined);

  const likeliest = answer.isPlaceholderData ? undefined : answer.data?.[0];
  const follow = useEffectEvent(({ spot, load_base }: Location) => {
    select({ ...spotSelection(spot), base: load_base }, { stepping: true });
  });
  useEffect(() => {
    if (likeliest) follow(likeliest);
  }, [likeliest]);

  return (
    <Panel title="Convert" className="locator" tools={<SearchBox label="Address, offset or /proc/PID/maps line" />}>
      {base && (
        <p className="row">
          <span className="muted">Load base</span> <code>{base}</code>
          <a href={linkWith({ base: null, find: null })}>Forget</a>
        </p>
      )}
      {answer.error && <Problem error={answer.error} />}
      {answer.data && (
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
            {answer.data.map(({ kind, spot, run_time_address }) => (
              <tr key={kind}>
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
      )}
    </Panel>
  );
}
