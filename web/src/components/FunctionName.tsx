import { printable } from "../format";
import { Name } from "./Name";

/** A function that has no name goes by its address, and then a hint says what it seems to be. */
export function FunctionName({ name, hint }: { name: string; hint?: string | null }) {
  if (!hint) return <Name>{name}</Name>;
  const text = `hint: ${printable(hint)}`;
  return (
    <>
      <Name>{name}</Name>{" "}
      <i className="muted" title={text}>
        {text}
      </i>
    </>
  );
}
