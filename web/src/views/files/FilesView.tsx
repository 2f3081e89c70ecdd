// Everything that the user has brought: the modules with what each needs, and what became of every file.

import type { FileRow, ModuleNeeds } from "#core";
import { Facts } from "../../components/Facts";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { SearchBox } from "../../components/SearchBox";
import { takeFiles } from "../../drops";
import { formatCount, plural, printable } from "../../format";
import { linkTo, useRoute } from "../../router";
import { removeFiles, useSession } from "../../session";
import { FileList, LongList } from "./FileList";
import { ModuleLink } from "./ModuleLink";

export function FilesView() {
  const { inventory, rows } = useSession();
  const wanted = (useRoute().params.find ?? "").toLowerCase();
  const matches = ({ label }: FileRow) => label.toLowerCase().includes(wanted);
  const modules = inventory.modules.flatMap((module) => {
    const row = rows.get(module.file);
    return row && matches(row) ? { row, module } : [];
  });
  const counted = (title: string, count: number) => (
    <>
      {title} <span className="muted">{formatCount(count)}</span>
    </>
  );
  const moduleTools = (
    <>
      <SearchBox label="Find a file" />
      {inventory.modules.length > 1 && (
        <a className="button primary" href={linkTo("instrument")}>
          Instrument…
        </a>
      )}
    </>
  );
  const fileTools = (
    <>
      <FilePicker onPick={takeFiles}>Add files</FilePicker>
      <FilePicker onPick={takeFiles} folder>
        Add a folder
      </FilePicker>
      <button
        onClick={() =>
          confirm(`Remove ${plural(rows.size, "file")} from the page?`) && void removeFiles(inventory.files)
        }
      >
        Remove all
      </button>
    </>
  );
  return (
    <div className="columns grow files-view">
      <Panel title={counted("Modules", inventory.modules.length)} tools={moduleTools} className="grow">
        <LongList label="Modules" items={modules}>
          {({ row, module }) => <Module key={row.id} row={row} module={module} />}
        </LongList>
        {modules.length === 0 && <p className="placeholder">No program or library is here.</p>}
      </Panel>
      <Panel title={counted("Files", rows.size)} tools={fileTools} className="grow">
        <FileList files={inventory.files.filter(matches)} />
      </Panel>
    </div>
  );
}

function Module({ row, module }: { row: FileRow; module: ModuleNeeds }) {
  const isChosen = useSession(({ rows, chosen = "" }) => rows.get(chosen)?.module === module.identity);
  const names = (isHere: boolean) =>
    module.needed.flatMap(({ name, module }) => ((module !== undefined) === isHere ? printable(name) : [])).join(", ");
  const [present, absent] = [names(true), names(false)];
  return (
    <li className="module" aria-current={isChosen}>
      <div className="row">
        <span className="file-name">
          <ModuleLink id={row.id} link="#/overview">
            <Name>{row.label}</Name>
          </ModuleLink>
        </span>
        <span className="tag">{row.class}</span>
        {module.debug_files.length > 0 && <span className="tag">debug file</span>}
        {module.recordings.length > 0 && (
          <span className="tag good">{plural(module.recordings.length, "profile")}</span>
        )}
      </div>
      {row.unfit && <div className="unfit">Cannot be rewritten: {printable(row.unfit)}</div>}
      <Facts
        facts={{
          Needs: present !== "" && <code>{present}</code>,
          "Needs, absent": absent !== "" && <code className="absent">{absent}</code>,
        }}
      />
    </li>
  );
}
