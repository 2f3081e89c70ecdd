import { Command } from "cmdk";
import { Search } from "lucide-react";
import { useState } from "react";
import { useHotkeys } from "react-hotkeys-hook";
import { Name } from "../components/Name";
import { useSpotLinks } from "../components/SpotLink";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { linkTo, navigate, selection } from "../router";
import { READINGS } from "../views/layout/Locator";

const TITLE = "Go to a symbol, section or address";
const MOST_RESULTS = 12;

export function GoTo({ file }: { file: OpenFile }) {
  const [open, setOpen] = useState(false);
  useHotkeys(["g", "mod+k"], () => setOpen(true), { preventDefault: true });
  return (
    <>
      <button className="go-to-button" onClick={() => setOpen(true)}>
        <Search size={14} />
        Go to symbol or address
        <kbd>G</kbd>
      </button>
      <Command.Dialog
        open={open}
        onOpenChange={setOpen}
        label={TITLE}
        shouldFilter={false}
        overlayClassName="overlay"
        contentClassName="dialog go-to"
      >
        <Results file={file} close={() => setOpen(false)} />
      </Command.Dialog>
    </>
  );
}

function Results({ file, close }: { file: OpenFile; close: () => void }) {
  const [text, setText] = useState("");
  const results = useResults(file, text.trim());
  return (
    <>
      <Command.Input placeholder={TITLE} value={text} onValueChange={setText} />
      <Command.List>
        <Command.Empty className="placeholder">Nothing in this file has that name.</Command.Empty>
        {results.map(({ name, kind, link }, index) => (
          <Command.Item
            key={`${index} ${link}`}
            value={`${index} ${link}`}
            className="row"
            onSelect={() => {
              close();
              navigate(link);
            }}
          >
            <span className="grow clipped">
              <Name>{name}</Name>
            </span>
            <span className="muted">{kind}</span>
          </Command.Item>
        ))}
      </Command.List>
    </>
  );
}

function useResults(file: OpenFile, text: string): { name: string; kind: string; link: string }[] {
  const linkToSpot = useSpotLinks(file);
  const located = useAnswer(file, "locate", text ? [{ text }] : undefined).data ?? [];
  const sections = useAnswer(file, "layout", []).data?.sections ?? [];
  const symbols = useAnswer(file, "symbols", text ? [{ text }, 0, MOST_RESULTS] : undefined).data?.rows ?? [];
  return [
    ...located.map(({ kind, spot }) => ({ name: spot.label, kind: READINGS[kind], link: linkToSpot(spot) })),
    ...sections
      .filter(({ name }) => name.includes(text))
      .slice(0, MOST_RESULTS)
      .map(({ name, address, offset, file_size, memory_size }) => ({
        name,
        kind: "section",
        link: linkTo("layout", selection({ address, offset, size: Math.max(file_size, memory_size) })),
      })),
    ...symbols
      .filter(({ name, spot }) => name !== text || !spot)
      .map(({ name, demangled, spot, size }) => ({
        name: demangled ?? name,
        kind: spot ? "symbol" : "import",
        link: spot ? linkToSpot(spot, size) : linkTo("relocations", { find: name }),
      })),
  ].slice(0, MOST_RESULTS);
}
