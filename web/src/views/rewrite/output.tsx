// The parts of a result: what made it, its download, and what became of each module.

import { DownloadButton } from "../../components/DownloadButton";
import { Facts } from "../../components/Facts";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { Warnings } from "../../components/Warnings";
import { editsOf, markSaved, useAllEdits } from "../../edits";
import { formatCount, formatSize, plural, printable } from "../../format";
import { linkTo } from "../../router";
import { compareWith, type Rewrite, useSession } from "../../session";
import { LongList } from "../files/FileList";
import { ModuleLink } from "../files/ModuleLink";
import { assemble } from "./assemble";
import type { Result } from "./job";
import { changesBetween, type Recipe } from "./recipe";

export interface ResultProps<Summary> {
  result: Result<Summary>;
  /** What a new result would be made of. */
  recipe: Recipe;
}

const LIST = new Intl.ListFormat("en");

export function MadeWith({ result, recipe }: ResultProps<unknown>) {
  const changed = changesBetween(result.recipe, recipe).map((name) => name.toLowerCase());
  const facts = Object.entries(result.recipe).map(([name, { text }]) => [name, text ? printable(text) : null] as const);
  const warning = `Out of date: the ${LIST.format(changed)} have changed since this was made. Make it again to use them.`;
  return (
    <>
      <Warnings warnings={changed.length > 0 ? [warning] : []} />
      <section aria-label="Made with">
        <Facts facts={Object.fromEntries(facts)} />
      </section>
    </>
  );
}

export function OutputDownload({ kind, result, recipe }: ResultProps<unknown> & { kind: Rewrite }) {
  useAllEdits();
  const { file } = result.download;
  const outputs = result.outcomes.flatMap(({ output }) => output ?? []);
  const edits = outputs.flatMap((output) => editsOf(output).list).length;
  const isCurrent = changesBetween(result.recipe, recipe).length === 0;
  return (
    <div className="row download">
      <DownloadButton
        primary={isCurrent}
        name={file.name}
        contents={async () => (edits > 0 ? (await assemble(kind, result.outcomes)).file : file)}
        onSaved={() => outputs.forEach(markSaved)}
      >
        {isCurrent ? "Download" : "Download the old result"}
      </DownloadButton>
      <span className="muted">
        {file.name}, {formatSize(file.size)}
        {edits > 0 && `, with your ${plural(edits, "edit")} of the output`}
      </span>
    </div>
  );
}

/** Links to the views that show the chosen file beside this kind of output. */
export function BeforeAndAfter({ kind }: { kind: Rewrite }) {
  const hasOutput = useSession(({ outputs, chosen = "" }) => outputs[kind].has(chosen));
  if (!hasOutput) return null;
  return (
    <span className="row spaced before-and-after" onClick={() => compareWith(kind)}>
      <span className="muted">Before and after:</span>
      <a href={linkTo("layout", { file: null, list: "compare" })}>layout</a>
      <a href={linkTo("startup", { file: null })}>start-up</a>
      <a href={linkTo("functions", { file: null })}>code</a>
    </span>
  );
}

/** The chosen file's outcome, if it has one. */
export function useChosenOutcome<Summary>({ outcomes }: Result<Summary>) {
  const chosen = useSession((session) => session.chosen);
  return outcomes.find(({ row }) => row.id === chosen);
}

interface OutcomesProps<Summary> {
  result: Result<Summary>;
  view: string;
  describe: (summary: Summary) => { text: string; warnings: string[] };
}

export function Outcomes<Summary>({ result, view, describe }: OutcomesProps<Summary>) {
  const chosen = useChosenOutcome(result);
  const { outcomes } = result;
  if (outcomes.length === 1 && chosen) return null;
  const title = (
    <>
      Modules{" "}
      <span className="muted">
        {formatCount(outcomes.filter(({ output }) => output).length)} of {formatCount(outcomes.length)} rewritten
      </span>
    </>
  );
  return (
    <Panel title={title} className="outcomes">
      <LongList label="Rewritten modules" items={outcomes}>
        {(outcome) => {
          const { row, refusal } = outcome;
          const { text, warnings } = outcome.output ? describe(outcome.summary) : { text: "", warnings: [] };
          return (
            <li key={row.id} aria-current={outcome === chosen}>
              <span className="file-name grow">
                <ModuleLink id={row.id} link={`#/${view}`}>
                  <Name>{row.label}</Name>
                </ModuleLink>
              </span>
              {warnings.length > 0 && <span className="tag warning">{plural(warnings.length, "warning")}</span>}
              <span className="muted">{refusal === undefined ? text : `Unchanged: ${printable(refusal)}`}</span>
            </li>
          );
        }}
      </LongList>
    </Panel>
  );
}
