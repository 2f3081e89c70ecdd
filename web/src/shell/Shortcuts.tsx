import * as Dialog from "@radix-ui/react-dialog";
import { Keyboard } from "lucide-react";
import { useState } from "react";
import { useKeys } from "../components/useKeys";
import { Facts } from "../components/Facts";

const KEYS = {
  "Open a file": "O",
  "Go to a symbol, section or address": "G",
  "Change view": "1 … 9, 0",
  "Find what uses the selection": "R",
  "Filter the table": "/",
  "Move through a table": "↑ ↓ PgUp PgDn Home End",
  "Follow the selected row": "Enter",
  "Zoom and pan a timeline": "W S A D Home",
  "Show or hide the bytes": "H",
  "Undo an edit": "Ctrl+Z",
  "Redo an edit": "Ctrl+Shift+Z",
  "Show these keys": "?",
};

export function Shortcuts() {
  const [open, setOpen] = useState(false);
  const byCharacter = { useKey: true, ignoreModifiers: true, preventDefault: true };
  useKeys("?", () => setOpen(true), byCharacter);
  useKeys("/", () => document.querySelector<HTMLElement>("main input[type=search]")?.focus(), byCharacter);
  return (
    <Dialog.Root open={open} onOpenChange={setOpen}>
      <Dialog.Trigger className="quiet" aria-label="Keyboard shortcuts">
        <Keyboard size={16} />
      </Dialog.Trigger>
      <Dialog.Portal>
        <Dialog.Overlay className="overlay" />
        <Dialog.Content className="dialog padded stack" aria-describedby={undefined}>
          <Dialog.Title>Keyboard shortcuts</Dialog.Title>
          <Facts facts={Object.fromEntries(Object.entries(KEYS).map(([what, key]) => [what, <kbd>{key}</kbd>]))} />
          <Dialog.Close>Close</Dialog.Close>
        </Dialog.Content>
      </Dialog.Portal>
    </Dialog.Root>
  );
}
