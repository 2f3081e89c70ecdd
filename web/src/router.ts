// The address bar holds what is shown, as `#/view?name=value`, so that links, back and forward all simply work.

import { useSyncExternalStore } from "react";

/** A parameter that is null, undefined or empty is left out. */
export type Params = Record<string, string | number | null | undefined>;

export interface Route {
  view: string;
  params: Record<string, string | undefined>;
}

/** These outlive a change of view: which file is shown, and the selection in it. */
const SHARED_PARAMS = ["file", "at", "offset", "size"];

const listeners = new Set<() => void>();
let route = parse();
addEventListener("popstate", refresh);
addEventListener("hashchange", refresh);

function parse(): Route {
  const [view = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

function refresh(): void {
  route = parse();
  for (const listener of listeners) listener();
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
  if (link === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", link);
  refresh();
}

/** The parameters that select bytes: by virtual address, or by file offset where there is none. */
export function selection(place: { address?: string | null; offset?: string | null; size?: number | null }): Params {
  return { at: place.address, offset: place.offset, size: place.size };
}
