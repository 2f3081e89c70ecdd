import { Lightbulb } from "lucide-react";
import { addEdits, useEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { linkTo, navigate, selection } from "../router";
import { act, useSession } from "../session";

export function useIsSample(file: OpenFile): boolean {
  return useSession(
    ({ original, rows, chosen = "" }) => original === file && rows.get(chosen)?.provenance === "example",
  );
}

/** A first change, for someone who has only opened a sample. */
export function SampleChange({ file }: { file: OpenFile }) {
  const isUntouched = useEdits(file).list.length === 0;
  if (!useIsSample(file) || !isUntouched) return null;
  async function logFactorial(): Promise<void> {
    // By its address, as the listing's buttons name it, so that "Log calls" there revises this edit.
    const [found] = await file.ask("locate", { text: "factorial" });
    const address = found?.spot.address ?? "factorial";
    await addEdits(file, [{ op: "log-calls", function: address, arguments: ["long"], returns: "long" }]);
    navigate(linkTo("functions", selection({ address })));
  }
  return (
    <p className="callout sample-change">
      <Lightbulb size={16} />
      <span className="grow">Any function can be logged, stubbed or replaced.</span>
      <button onClick={() => void act(logFactorial)}>Make factorial log its calls</button>
    </p>
  );
}
