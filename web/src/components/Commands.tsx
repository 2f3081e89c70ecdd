import { useMutation } from "@tanstack/react-query";
import { Check, Copy } from "lucide-react";

/** Shell commands, with a button that copies them. */
export function Commands({ lines }: { lines: string[] }) {
  const text = lines.join("\n");
  const copy = useMutation({ mutationFn: (copied: string) => navigator.clipboard.writeText(copied) });
  const copied = copy.isSuccess && copy.variables === text;
  return (
    <div className="commands">
      <pre>{text}</pre>
      {/* A page served over plain HTTP has no clipboard; one click on the text selects it all. */}
      {isSecureContext && (
        <button onClick={() => copy.mutate(text)}>
          {copied ? <Check size={15} /> : <Copy size={15} />}
          {copied ? "Copied" : "Copy"}
        </button>
      )}
    </div>
  );
}
