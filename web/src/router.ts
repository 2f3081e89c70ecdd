// The address bar holds what is shown, as `#/view?name=value`, so that links, back and forward all simply work.
//
// Each entry of the browser's history is also kept here, as a visit: with the file that its addresses are about, and
// with what an address cannot hold, such as scroll positions. The address bar follows a moment later while the user
// types or steps, as WebKit throws after 100 changes in 10 seconds.

import { useEffect, useEffectEvent, useSyncExternalStore } from "react";

/** A parameter that is null, undefined or empty is left out. */
export type Params = Record<string, string | number | null | undefined>;

export interface Route {
  view: string;
  params: Record<string, string | undefined>;
}

/** These outlive a change of view: which file is shown, and the selection in it. */
const SHARED_PARAMS = ["file", "at", "offset", "size"];

const WRITE_INTERVAL_MS = 250;

interface Visit {
  /** Stands in the history's state. */
  key: number;
  link: string;
  /** The file that was chosen. */
  subject?: string;
  /** What each part of the view said of itself when the user left. */
  memory?: Map<string, unknown>;
}

const visits = new Map<number, Visit>();
const keepers = new Map<string, () => unknown>();
const listeners = new Set<() => void>();
let subject: string | undefined;
let reopen: (subject: string, link: string) => void = () => undefined;
let visit = newVisit(location.hash);
let route = parse();
let pendingWrite: ReturnType<typeof setTimeout> | undefined;

write("replaceState");
addEventListener("popstate", arrive);

function newVisit(link: string): Visit {
  // Keys outlive a reload, and must not be taken for those of later visits.
  const fresh = { key: performance.timeOrigin + visits.size, link, subject };
  visits.set(fresh.key, fresh);
  return fresh;
}

/** Back, forward, or a link that the browser followed. */
function arrive(): void {
  leave();
  visit = visits.get(history.state as number) ?? newVisit(location.hash);
  if (history.state !== visit.key || location.hash !== visit.link) write("replaceState");
  if (visit.subject !== undefined && visit.subject !== subject) reopen(visit.subject, visit.link);
  refresh();
}

function leave(): void {
  clearTimeout(pendingWrite);
  pendingWrite = undefined;
  if (visit.subject === subject) remember();
}

function remember(): void {
  visit.memory = new Map([...keepers].map(([name, keep]) => [name, keep()]));
}

function write(method: "pushState" | "replaceState"): void {
  try {
    history[method](visit.key, "", visit.link || location.href);
  } catch {
    writeSoon();
  }
}

function writeSoon(): void {
  pendingWrite ??= setTimeout(() => {
    pendingWrite = undefined;
    write("replaceState");
  }, WRITE_INTERVAL_MS);
}

function parse(): Route {
  const [view = "", query] = visit.link.replace(/^#\/?/, "").split("?");
  return { view, params: visit.subject === subject ? Object.fromEntries(new URLSearchParams(query)) : {} };
}

function refresh(): void {
  route = parse();
  for (const listener of listeners) listener();
}

/** Says which file the addresses are about from now on. Those of another file's visits are never applied to it. */
export function setSubject(chosen: string | undefined): void {
  if (chosen === subject) return;
  if (visit.subject === subject) remember();
  subject = chosen;
  refresh();
}

/** `listener` is to choose a file again, when the user goes back to a visit of it. */
export function onReturnToSubject(listener: typeof reopen): void {
  reopen = listener;
}

/** What `keep` gave when the user left this place in the history, if they have come back to it. */
export function useMemory<Kept>(name: string, keep: () => Kept): Kept | undefined {
  const keepLatest = useEffectEvent(keep);
  useEffect(() => {
    const keeper = () => keepLatest();
    keepers.set(name, keeper);
    return () => {
      if (keepers.get(name) === keeper) keepers.delete(name);
    };
  }, [name]);
  const recall = () => (visit.subject === subject ? visit.memory?.get(name) : undefined);
  return useSyncExternalStore(subscribe, recall) as Kept | undefined;
}

/** Changes whenever the user moves through the history. */
export function currentVisit(): number {
  return visit.key;
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useRoute(): Route {
  return useSyncExternalStore(subscribe, () => route);
}

/** The route's parameter `name` if it is one of `options`, or else the first of them. */
export function useOption<Value extends string>(name: string, options: Record<Value, string>): Value {
  const value = useRoute().params[name] ?? "";
  return (Object.hasOwn(options, value) ? value : Object.keys(options)[0]) as Value;
}

export function currentView(): string {
  return route.view;
}

function format(view: string, params: Params): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== null && value !== "") query.set(name, String(value));
  }
  return query.size > 0 ? `#/${view}?${query.toString()}` : `#/${view}`;
}

/** A link to `view` with `params`, keeping the file and the selection unless they say otherwise. */
export function linkTo(view: string, params: Params = {}): string {
  const shared = Object.fromEntries(SHARED_PARAMS.map((name) => [name, route.params[name]]));
  return format(view, { ...shared, ...params });
}

/** A link to the current view with some parameters changed. */
export function linkWith(params: Params): string {
  return format(route.view, { ...route.params, ...params });
}

/** Follows a link. With `replace`, for each key of typing or arrowing, it adds no step to the history. */
export function navigate(link: string, { replace = false } = {}): void {
  if (link === visit.link && subject === visit.subject) return;
  if (replace && subject === visit.subject) {
    visit.link = link;
    writeSoon();
  } else {
    leave();
    visit = newVisit(link);
    write("pushState");
  }
  refresh();
}

/** The parameters that select bytes: by virtual address, or by file offset where there is none. */
export function selection(place: { address?: string | null; offset?: string | null; size?: number | null }): Params {
  return { at: place.address, offset: place.offset, size: place.size };
}
