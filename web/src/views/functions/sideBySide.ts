import type { CodeLine } from "#core";

export interface LinePair {
  original?: CodeLine;
  copy?: CodeLine;
}

/**
 * Lines up a function with its copy, in the copy's order. An original line that the copy replaced or dropped follows
 * the line that it followed.
 */
export function sideBySide(original: CodeLine[], copy: CodeLine[]): LinePair[] {
  const kept = new Set(copy.map(({ origin }) => origin));
  const leading: LinePair[] = [];
  const runs = new Map<string | undefined, LinePair[]>();
  let run = leading;
  for (const line of original) {
    if (kept.has(line.position)) runs.set(line.position, (run = []));
    run.push({ original: line });
  }
  const paired = copy.flatMap((line) => {
    const [first, ...replaced] = runs.get(line.origin) ?? [];
    runs.delete(line.origin);
    return [{ ...first, copy: line }, ...replaced];
  });
  return [...leading, ...paired];
}
