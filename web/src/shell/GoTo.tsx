import * as Dialog from "@radix-ui/react-dialog";
import { Command } from "cmdk";
import { Search } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { useKeys } from "../components/useKeys";
import { Name } from "../components/Name";
import { useSpotLinks } from "../components/SpotLink";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { linkTo, navigate, selection } from "../router";
import { linkToUsers } from "../selection";
import { READINGS } from "../views/layout/Locator";

const TITLE = "Go to a symbol, section or address";
const MOST_RESULTS = 12;

interface Result {
  name: string;
  kind: string;
  link: string;
}

export function GoTo({ file }: { file: OpenFile }) {
  const [open, setOpen] = useState(false);
  useKeys(["g", "mod+k"], () => setOpen(true), { preventDefault: true });
  function follow({ link }: Result): void {
    setOpen(false);
    navigate(link);
  }
  return (
    <Dialog.Root open={open} onOpenChange={setOpen}>
      <Dialog.Trigger className="go-to-button" aria-label="Go to symbol or address">
        <Search size={14} />
        <span>Go to symbol or address</span>
        <kbd>G</kbd>
      </Dialog.Trigger>
      <Dialog.Portal>
        <Dialog.Overlay className="overlay" />
        <Dialog.Content className="dialog go-to" aria-describedby={undefined}>
          <Dialog.Title hidden>{TITLE}</Dialog.Title>
          <Finder file={file} onPick={follow} />
        </Dialog.Content>
      </Dialog.Portal>
    </Dialog.Root>
  );
}

function Finder({ file, onPick }: { file: OpenFile; onPick: (result: Result) => void }) {
  const [text, setText] = useState("");
  const [highlighted, setHighlighted] = useState(0);
  const { results, loading } = useResults(file, text.trim());

  // A quick typist presses Enter while the results are still those of an earlier key.
  const [entered, setEntered] = useState(false);
  const pickHighlighted = useEffectEvent(() => {
    setEntered(false);
    const result = results[highlighted];
    if (result) onPick(result);
  });
  useEffect(() => {
    if (entered && !loading) pickHighlighted();
  }, [entered, loading]);

  return (
    <Command
      label={TITLE}
      shouldFilter={false}
      value={String(highlighted)}
      onValueChange={(value) => setHighlighted(Number(value) || 0)}
      onKeyDown={(event) => {
        if (event.key !== "Enter") return;
        event.preventDefault();
        setEntered(true);
      }}
    >
      <Command.Input placeholder={TITLE} value={text} onValueChange={setText} />
      <Command.List>
        {!loading && results.length === 0 && <p className="placeholder">Nothing in this file has that name.</p>}
        {results.map((result, index) => (
          <Command.Item key={index} value={String(index)} className="row" onSelect={() => onPick(result)}>
            <span className="grow clipped">
              <Name>{result.name}</Name>
            </span>
            <span className="muted">{result.kind}</span>
          </Command.Item>
        ))}
      </Command.List>
    </Command>
  );
}

function useResults(file: OpenFile, text: string): { results: Result[]; loading: boolean } {
  const linkToSpot = useSpotLinks(file);
  const located = useAnswer(file, "locate", text ? [{ text, name: file.name }] : undefined);
  const layout = useAnswer(file, "layout", []);
  const symbols = useAnswer(file, "symbols", text ? [{ text }, 0, MOST_RESULTS] : undefined);
  const results = [
    ...(located.data ?? []).map(({ kind, spot }) => ({
      name: spot.label,
      kind: READINGS[kind],
      link: linkToSpot(spot),
    })),
    ...(layout.data?.sections ?? [])
      .filter(({ name }) => name.includes(text))
      .slice(0, MOST_RESULTS)
      .map(({ name, address, offset, file_size, memory_size }) => ({
        name,
        kind: "section",
        link: linkTo("layout", selection({ address, offset, size: Math.max(file_size, memory_size) })),
      })),
    ...(symbols.data?.rows ?? [])
      .filter(({ name, spot }) => name !== text || !spot)
      .map(({ name, demangled, spot, size }) => ({
        name: demangled ?? name,
        kind: spot ? "symbol" : "import",
        link: spot ? linkToSpot(spot, size) : linkToUsers(name, selection({})),
      })),
  ].slice(0, MOST_RESULTS);
  return { results, loading: located.isFetching || layout.isFetching || symbols.isFetching };
}
