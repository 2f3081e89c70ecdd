import { type CSSProperties, type ReactNode, useEffect, useRef } from "react";
import { useKeys } from "../components/useKeys";
import { travel } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { hex } from "../format";
import { useMemory } from "../router";
import { act } from "../session";
import type { View } from "../views";

const LEAST_ADDRESS_WIDTH = 9;

/** Holds the view of a file, with what all views share: undoing edits, the width of an address, and scrolling. */
export function Stage({ file, view, children }: { file: OpenFile; view: View; children: ReactNode }) {
  const options = {
    enabled: view.showsBytes === true || view.usesEdits === true,
    enableOnFormTags: true,
    preventDefault: true,
    // Text that is being typed has an undo of its own.
    ignoreEventWhen: ({ target }: KeyboardEvent) =>
      (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement) &&
      !["checkbox", "radio"].includes(target.type) &&
      target.value !== "",
  };
  useKeys("mod+z", () => void act(() => travel(file, "undoable")), options);
  useKeys(["mod+shift+z", "mod+y"], () => void act(() => travel(file, "redoable")), options);

  // In a narrow window the panels stand below each other, and all of them scroll as one.
  const main = useRef<HTMLElement>(null);
  const remembered = useMemory("stage", () => ({ top: main.current?.scrollTop }));
  useEffect(() => {
    main.current?.scrollTo({ top: 0 });
  }, [view]);
  useEffect(() => {
    if (remembered) main.current?.scrollTo(remembered);
  }, [remembered]);

  const { segments = [] } = useAnswer(file, "layout", []).data ?? {};
  const ends = segments.map(({ address, memory_size }) => hex(BigInt(address) + BigInt(memory_size)).length);
  const width = ends.reduce((most, length) => Math.max(most, length), LEAST_ADDRESS_WIDTH);
  return (
    <main ref={main} className="stack grow" style={{ "--address-width": `${width + 0.25}ch` } as CSSProperties}>
      {children}
    </main>
  );
}
