import { Flame, Info, type LucideIcon } from "lucide-react";
import type { ComponentType } from "react";
import type { OpenFile } from "../engine/OpenFile";
import { ProfileView } from "../profile/ProfileView";
import { OverviewView } from "./overview/OverviewView";

export interface View {
  /** Its name in the route. */
  name: string;
  title: string;
  Icon: LucideIcon;
  Component: ComponentType<{ file: OpenFile }>;
  /** Such a view has the hex view below it, and may be given the rewritten file. Any other always gets the original. */
  showsBytes?: boolean;
}

const OVERVIEW: View = { name: "overview", title: "Overview", Icon: Info, Component: OverviewView, showsBytes: true };

/** The tabs, in order. */
export const VIEWS: View[] = [
  OVERVIEW,
  // Views of what the program does when it runs.
  { name: "profile", title: "Profile", Icon: Flame, Component: ProfileView },
];

export function viewNamed(name: string): View {
  return VIEWS.find((view) => view.name === name) ?? OVERVIEW;
}
