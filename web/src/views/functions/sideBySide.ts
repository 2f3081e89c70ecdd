import type { CodeLine } from "#core";

export interface LinePair {
  original?: CodeLine;
  copy?: CodeLine;
}

/**
 * Lines up a function with its copy, in the copy's order. An original line that the copy replaced or dropped follows
 * the line that it followed, unless it was overwritten in place.
 */
export function sideBySide(original: CodeLine[], copy: CodeLine[]): LinePair[] {
  const sourceOf = ({ origin, position }: CodeLine) => origin ?? position;
  const kept = new Set(copy.map(sourceOf));
  const leading: LinePair[] = [];
  const runs = new Map<string, LinePair[]>();
  let run = leading;
  for (const line of original) {
    if (kept.has(line.position)) runs.set(line.position, (run = []));
    run.push({ original: line });
  }
  const paired = copy.flatMap((line) => {
    const [first, ...replaced] = runs.get(sourceOf(line)) ?? [];
    runs.delete(sourceOf(line));
    return [{ ...first, copy: line }, ...replaced];
  });
  return [...leading, ...paired];
}
