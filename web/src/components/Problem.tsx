import { CircleAlert } from "lucide-react";
import { printable } from "../format";

/** A refusal or a failure, in the core's own words. */
export function Problem({ error }: { error: Error | string }) {
  return (
    <p role="alert" className="callout error">
      <CircleAlert size={16} />
      <span>{printable(typeof error === "string" ? error : error.message)}</span>
    </p>
  );
}
