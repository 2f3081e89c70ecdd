import { FolderOpen, Moon, Sun, Zap } from "lucide-react";
import { useEffect } from "react";
import { Choice } from "../components/Choice";
import { FilePicker } from "../components/FilePicker";
import { Name } from "../components/Name";
import { takeFiles } from "../drops";
import type { OpenFile } from "../engine/OpenFile";
import { formatSize, printable } from "../format";
import { linkWith, navigate, useRoute } from "../router";
import { choose, compareWith, type Rewrite, useSession } from "../session";
import { viewNamed } from "../views";
import { useIsInstrumentedOutOfDate } from "../views/instrument/InstrumentView";
import { useIsOptimizedOutOfDate } from "../views/optimize/OptimizeView";
import { GoTo } from "./GoTo";
import { usePreferences } from "./preferences";
import { Shortcuts } from "./Shortcuts";

export function Header({ file }: { file?: OpenFile }) {
  const { original, rewritten } = useSession();
  const view = viewNamed(useRoute().view);
  return (
    <header className="header row">
      <h1 className="row">
        <Zap size={18} />
        bolt-web
      </h1>
      <div className="row grow">
        {original && (
          <>
            <FileMenu name={original.name} />
            <span className="tag">{formatSize(original.source.size)}</span>
          </>
        )}
        {rewritten && view.showsBytes && <OutputChoice isOriginal={file !== rewritten} />}
      </div>
      {file && <GoTo file={file} />}
      <FilePicker onPick={takeFiles} hotkey="o">
        <FolderOpen size={15} />
        Open
      </FilePicker>
      <Shortcuts />
      <ThemeSwitch />
    </header>
  );
}

function FileMenu({ name }: { name: string }) {
  const { inventory, chosen } = useSession();
  const elves = inventory.files.filter(({ is_elf }) => is_elf);
  if (elves.length < 2) {
    return (
      <strong className="clipped">
        <Name>{name}</Name>
      </strong>
    );
  }
  return (
    <select
      className="file-menu"
      aria-label="Chosen file"
      value={chosen}
      onChange={({ target }) => void choose(target.value)}
    >
      {elves.map(({ id, label }) => (
        <option key={id} value={id}>
          {printable(label)}
        </option>
      ))}
    </select>
  );
}

function OutputChoice({ isOriginal }: { isOriginal: boolean }) {
  const { outputs, chosen = "", rewritten } = useSession();
  const kind: Rewrite = outputs.instrumented.get(chosen) === rewritten ? "instrumented" : "optimized";
  const hasBoth = outputs.instrumented.has(chosen) && outputs.optimized.has(chosen);
  const kinds = hasBoth ? { instrumented: "Instrumented", optimized: "Optimized" } : { [kind]: "Rewritten" };
  const isOutOfDate = { instrumented: useIsInstrumentedOutOfDate(), optimized: useIsOptimizedOutOfDate() }[kind];
  function show(shown: Rewrite | "original"): void {
    if (shown !== "original") compareWith(shown);
    // A relocation's number means another entry in another file.
    navigate(linkWith({ file: shown === "original" ? null : "rewritten", entry: null }));
  }
  return (
    <>
      <Choice
        label="File to show"
        value={isOriginal ? "original" : kind}
        options={{ original: "Original", ...kinds } as Record<Rewrite | "original", string>}
        onChange={show}
      />
      {isOutOfDate && !isOriginal && <span className="tag warning">Out of date</span>}
    </>
  );
}

function ThemeSwitch() {
  const theme = usePreferences((preferences) => preferences.theme);
  useEffect(() => {
    if (theme) document.documentElement.dataset.theme = theme;
  }, [theme]);
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const other = dark ? "light" : "dark";
  return (
    <button
      className="quiet"
      aria-label={`Use the ${other} theme`}
      onClick={() => usePreferences.setState({ theme: other })}
    >
      {dark ? <Sun size={16} /> : <Moon size={16} />}
    </button>
  );
}
