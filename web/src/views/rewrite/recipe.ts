// What went into a result. It is shown with the result, and tells when that is out of date.

import type { FileRow } from "#core";
import { editsOf, useAllEdits } from "../../edits";
import { formatCount, plural } from "../../format";
import { editedFile } from "../../session";

const MOST_NAMED = 3;

/** By what it is, such as "Options". An ingredient has changed if its key has. */
export type Recipe = Record<string, { text: string; key: unknown }>;

export function filesIngredient(rows: FileRow[]): Recipe[string] {
  const names = rows.slice(0, MOST_NAMED).map(({ label, usage }) => (usage === "subtracted" ? `less ${label}` : label));
  const more = rows.length > MOST_NAMED ? ` and ${formatCount(rows.length - MOST_NAMED)} more` : "";
  return { text: names.join(", ") + more, key: rows.map(({ id, usage }) => [id, usage]) };
}

/** `more` with what every rewrite is made of: the modules, and their edits. */
export function useRecipe(rows: FileRow[], more: Recipe): Recipe {
  useAllEdits();
  const edits = rows.flatMap(({ id }) => {
    const file = editedFile(id);
    return file ? editsOf(file).list.map((edit) => [id, edit]) : [];
  });
  const Edits = { text: edits.length > 0 ? `${plural(edits.length, "edit")} included` : "", key: edits };
  return { Modules: filesIngredient(rows), ...more, Edits };
}

/** The names of the ingredients that differ. */
export function changesBetween(used: Recipe, now: Recipe): string[] {
  return Object.keys(now).filter((name) => JSON.stringify(used[name]?.key) !== JSON.stringify(now[name]?.key));
}

export function isOutOfDate(used: Recipe | undefined, now: Recipe): boolean {
  return used !== undefined && changesBetween(used, now).length > 0;
}
