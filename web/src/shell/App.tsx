import { useIsFetching } from "@tanstack/react-query";
import { X } from "lucide-react";
import { useEffect } from "react";
import { ErrorBoundary } from "react-error-boundary";
import { Changes } from "../changes/Changes";
import { Problem } from "../components/Problem";
import { ProgressBar } from "../components/ProgressBar";
import type { OpenFile } from "../engine/OpenFile";
import { printable } from "../format";
import { useRoute } from "../router";
import { isReport, useSession, useShownFile } from "../session";
import { viewNamed } from "../views";
import { FilesView } from "../views/files/FilesView";
import { DropTarget } from "./DropTarget";
import { Header } from "./Header";
import { HexDock } from "./HexDock";
import { Receipt } from "./Receipt";
import { Stage } from "./Stage";
import { Tabs } from "./Tabs";
import { Welcome } from "./Welcome";
import "./shell.css";
import "./narrow.css";

export function App() {
  const file = useShownFile();
  useEffect(() => {
    document.title = file ? `${printable(file.name)} · bolt-web` : "bolt-web";
  }, [file]);
  return (
    <div className="app">
      <Header file={file} />
      {file ? <Views file={file} /> : <Start />}
      <Notices file={file} />
      <DropTarget />
    </div>
  );
}

/** Before there is an ELF file to show. */
function Start() {
  const hasFiles = useSession(({ rows }) => rows.size > 0);
  if (useRoute().view !== "files" || !hasFiles) return <Welcome />;
  return (
    <main className="stack grow">
      <FilesView />
    </main>
  );
}

function Views({ file }: { file: OpenFile }) {
  const view = viewNamed(useRoute().view);
  const original = useSession((session) => session.original) ?? file;
  const viewed = view.showsBytes ? file : original;
  return (
    <>
      <Tabs current={view} />
      <Stage key={viewed.id} file={viewed} view={view}>
        <ErrorBoundary key={view.name} fallbackRender={({ error }) => <Problem error={String(error)} />}>
          <view.Component file={viewed} />
        </ErrorBoundary>
        {(view.showsBytes ?? view.usesEdits) && !view.holdsChanges && <Changes file={viewed} />}
        {view.showsBytes && <HexDock file={file} />}
      </Stage>
    </>
  );
}

function Notices({ file }: { file?: OpenFile }) {
  const { opening, problem, receipt, workspace } = useSession();
  const busy = useIsFetching({ queryKey: [file?.id] }) > 0;
  const reporting = useIsFetching({ predicate: ({ queryKey }) => isReport(queryKey[0]) }) > 0;
  return (
    <aside className="notices" aria-label="Notices">
      {problem && (
        <div className="notice row">
          <Problem error={problem} />
          <button className="quiet" aria-label="Dismiss" onClick={() => useSession.setState({ problem: undefined })}>
            <X size={16} />
          </button>
        </div>
      )}
      {receipt && <Receipt ids={receipt} />}
      {opening && (
        <div className="notice late">
          <ProgressBar label={printable(opening.label)} progress={opening.progress} onCancel={opening.cancel} />
        </div>
      )}
      {file && busy && (
        <div className="notice late">
          <ProgressBar label={`Working on ${printable(file.name)}`} onCancel={() => file.interrupt()} />
        </div>
      )}
      {reporting && !opening && (
        <div className="notice late">
          <ProgressBar label="Working on the report" onCancel={() => workspace.interrupt()} />
        </div>
      )}
    </aside>
  );
}
