import {
  Braces,
  Crosshair,
  Files,
  Flame,
  Gauge,
  Info,
  Layers,
  ListOrdered,
  type LucideIcon,
  Rocket,
  Spline,
  Tag,
  Waypoints,
} from "lucide-react";
import type { ComponentType } from "react";
import type { OpenFile } from "../engine/OpenFile";
import { OptimizeView } from "./optimize/OptimizeView";
import { ProfileView } from "./profile/ProfileView";
import { FilesView } from "./files/FilesView";
import { FunctionsView } from "./functions/FunctionsView";
import { InstrumentView } from "./instrument/InstrumentView";
import { LayoutView } from "./layout/LayoutView";
import { LlvmView } from "./LlvmView";
import { OverviewView } from "./overview/OverviewView";
import { ReferencesView } from "./ReferencesView";
import { RelocationsView } from "./relocations/RelocationsView";
import { StepsView } from "./StepsView";
import { SymbolsView } from "./SymbolsView";

export interface View {
  /** Its name in the route. */
  name: string;
  title: string;
  Icon: LucideIcon;
  Component: ComponentType<{ file: OpenFile }>;
  /** Such a view has the hex view below it, and may be given the rewritten file. Any other always gets the original. */
  showsBytes?: boolean;
  /** Whether the edits are part of what it makes, though it shows no bytes. */
  usesEdits?: boolean;
  /** Whether it has a place of its own for the list of changes, which otherwise stands below it. */
  holdsChanges?: boolean;
  /** Its key, in place of a digit. */
  letter?: string;
}

const OVERVIEW: View = { name: "overview", title: "Overview", Icon: Info, Component: OverviewView, showsBytes: true };

/** The tabs, in order. */
export const VIEWS: View[] = [
  OVERVIEW,
  { name: "layout", title: "Layout", Icon: Layers, Component: LayoutView, showsBytes: true },
  {
    name: "relocations",
    title: "Relocations",
    Icon: Spline,
    Component: RelocationsView,
    showsBytes: true,
    holdsChanges: true,
  },
  { name: "symbols", title: "Symbols", Icon: Tag, Component: SymbolsView, showsBytes: true },
  { name: "functions", title: "Functions", Icon: Braces, Component: FunctionsView, showsBytes: true },
  {
    name: "references",
    title: "References",
    Icon: Crosshair,
    Component: ReferencesView,
    showsBytes: true,
    letter: "r",
  },
  { name: "startup", title: "Start-up", Icon: ListOrdered, Component: StepsView, showsBytes: true },
  { name: "llvm", title: "LLVM", Icon: Waypoints, Component: LlvmView, showsBytes: true },
  { name: "instrument", title: "Instrument", Icon: Gauge, Component: InstrumentView, usesEdits: true },
  { name: "profile", title: "Profile", Icon: Flame, Component: ProfileView },
  { name: "optimize", title: "Optimize", Icon: Rocket, Component: OptimizeView, usesEdits: true },
  { name: "files", title: "Files", Icon: Files, Component: FilesView },
];

export function viewNamed(name: string): View {
  return VIEWS.find((view) => view.name === name) ?? OVERVIEW;
}
