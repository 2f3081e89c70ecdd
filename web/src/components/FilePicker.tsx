import { type ReactNode, useRef } from "react";
import { useKeys } from "./useKeys";

interface Props {
  onPick: (files: File[]) => Promise<void> | void;
  className?: string;
  hotkey?: string;
  /** Whether it picks a folder, with all that is in it. */
  folder?: boolean;
  children: ReactNode;
}

/** A button that opens the browser's file dialog. */
export function FilePicker({ onPick, className, hotkey, folder, children }: Props) {
  const input = useRef<HTMLInputElement>(null);
  const choose = () => input.current?.click();
  useKeys(hotkey ?? [], choose);
  return (
    <>
      <button type="button" className={className} onClick={choose}>
        {children}
      </button>
      <input
        ref={input}
        type="file"
        multiple
        hidden
        {...(folder && { webkitdirectory: "" })}
        onChange={({ target }) => {
          void onPick([...(target.files ?? [])]);
          // So that choosing the same file again, perhaps rebuilt, is a change too.
          target.value = "";
        }}
      />
    </>
  );
}
