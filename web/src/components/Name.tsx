import { printable } from "../format";

const SHORT_SCOPE = 8;
const LONG_NAME = 48;
const KEPT_END = 14;

/** A name from the user's file. It is always plain text, loses its middle where room is short, and shows in full on hover. */
export function Name({ children }: { children: string | null | undefined }) {
  if (!children) return null;
  const text = printable(children);
  const [start, end] = essence(text);
  if (start <= SHORT_SCOPE) return <bdi title={text}>{text}</bdi>;
  return (
    <bdi title={text} className="long-name">
      <span>{text.slice(0, start)}</span>
      <span>{text.slice(start, end)}</span>
      {end < text.length && <span>{text.slice(end)}</span>}
    </bdi>
  );
}

/** The part that tells most: the `::push_back` of `std::vector<T>::push_back(T const&)`, or else a long name's end. */
function essence(name: string): [number, number] {
  let [depth, start] = [0, 0];
  for (const { 0: mark, index } of name.matchAll(/operator[^\w\s(]+|->|[<({]|[>)}]|::/g)) {
    if (mark === "::" && depth === 0) start = index;
    else if ("<({".includes(mark)) depth += 1;
    else if (">)}".includes(mark)) depth -= 1;
  }
  if (start > 0) return [start, start + (/^::(?:operator[^\w\s(]+|[^<(]*)/.exec(name.slice(start))?.[0].length ?? 0)];
  return name.length > LONG_NAME && !name.includes(" ") ? [name.length - KEPT_END, name.length] : [0, 0];
}
