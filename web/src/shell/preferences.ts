import { create } from "zustand";
import { persist } from "zustand/middleware";

interface Preferences {
  /** Undefined follows the system. */
  theme?: "light" | "dark";
  hexHidden?: boolean;
}

export const usePreferences = create(persist<Preferences>(() => ({}), { name: "bolt-web", version: 1 }));
