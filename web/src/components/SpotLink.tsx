import type { Spot } from "#core";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { linkTo } from "../router";
import { showing, spotSelection, within } from "../selection";
import { Name } from "./Name";

export type LinkToSpot = (spot: Spot, size?: number) => string;

/** Returns a function that links to a place in `file`: to its disassembly if it is code, else to the layout. */
export function useSpotLinks(file: OpenFile): LinkToSpot {
  const { segments = [], sections = [] } = useAnswer(file, "layout", []).data ?? {};
  return (spot, size) => {
    const isCode =
      sections.length > 0
        ? sections.some(
            ({ flags, offset, file_size }) => flags.includes("X") && within(spot.file_offset, offset, file_size),
          )
        : segments.some(
            ({ flags, offset, file_size }) => flags.includes("x") && within(spot.file_offset, offset, file_size),
          );
    return linkTo(isCode ? "functions" : "layout", { ...showing(file), ...spotSelection(spot, size) });
  };
}

export function SpotLink({ spot, link }: { spot: Spot; link: LinkToSpot }) {
  return (
    <a href={link(spot)}>
      <Name>{spot.label === spot.address && spot.section ? `${spot.label} in ${spot.section}` : spot.label}</Name>
    </a>
  );
}
