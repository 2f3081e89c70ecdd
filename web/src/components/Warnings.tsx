import { TriangleAlert } from "lucide-react";
import { printable } from "../format";

export function Warnings({ warnings }: { warnings: string[] }) {
  return warnings.map((warning) => (
    <p key={warning} className="callout warning">
      <TriangleAlert size={16} />
      {printable(warning)}
    </p>
  ));
}
