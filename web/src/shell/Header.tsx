import { FolderOpen, Moon, Sun, Zap } from "lucide-react";
import { useEffect } from "react";
import { Choice } from "../components/Choice";
import { FilePicker } from "../components/FilePicker";
import { Name } from "../components/Name";
import type { OpenFile } from "../engine/OpenFile";
import { formatSize, printable } from "../format";
import { linkWith, navigate, useRoute } from "../router";
import { openMember, takeFiles, useSession } from "../session";
import { viewNamed } from "../views";
import { GoTo } from "./GoTo";
import { usePreferences } from "./preferences";
import { Shortcuts } from "./Shortcuts";

export function Header({ file }: { file?: OpenFile }) {
  const { original, rewritten, archive } = useSession();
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
            <strong className="clipped">
              <Name>{archive?.name ?? original.name}</Name>
            </strong>
            {archive && <MemberMenu members={archive.members} current={original.source} />}
            <span className="tag">{formatSize(original.source.size)}</span>
          </>
        )}
        {rewritten && view.showsBytes && (
          <Choice
            label="File to show"
            value={file === rewritten ? "rewritten" : "original"}
            options={{ original: "Original", rewritten: "Rewritten" }}
            onChange={(shown) => navigate(linkWith({ file: shown === "rewritten" ? shown : null }))}
          />
        )}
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

function MemberMenu({ members, current }: { members: File[]; current: File }) {
  return (
    <select
      aria-label="Member of the archive"
      value={members.indexOf(current)}
      onChange={({ target }) => openMember(members[target.selectedIndex] ?? current)}
    >
      {members.map(({ name }, index) => (
        <option key={index} value={index}>
          {printable(name)}
        </option>
      ))}
    </select>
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
