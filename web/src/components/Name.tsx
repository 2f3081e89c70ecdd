import { printable } from "../format";

/** A name from the user's file. It is always plain text, and shows in full on hover. */
export function Name({ children }: { children: string | null | undefined }) {
  if (!children) return null;
  const text = printable(children);
  return <bdi title={text}>{text}</bdi>;
}
