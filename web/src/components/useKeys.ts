import { type HotkeyCallback, type Keys, type Options, useHotkeys } from "react-hotkeys-hook";

/** Keyboard shortcuts of the page, which do nothing behind a dialog. */
export function useKeys(keys: Keys, action: HotkeyCallback, options: Options = {}): void {
  useHotkeys(keys, action, {
    ...options,
    ignoreEventWhen: (event) =>
      document.querySelector("[role=dialog]") !== null || (options.ignoreEventWhen?.(event) ?? false),
  });
}
