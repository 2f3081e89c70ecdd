import type { Step, StepPhase } from "#core";
import { Loaded } from "../components/Loaded";
import { Name } from "../components/Name";
import { Panel } from "../components/Panel";
import { type LinkToSpot, SpotLink, useSpotLinks } from "../components/SpotLink";
import { ADDRESS_WIDTH, type Column, VirtualTable } from "../components/VirtualTable";
import { Warnings } from "../components/Warnings";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { linkTo, navigate, selection } from "../router";
import { entrySelection, select, showing, spotSelection } from "../selection";
import { useSession } from "../session";

const PHASES: Record<StepPhase, string> = { startup: "Start-up", shutdown: "Shutdown" };

/** Everything that runs before `main` and after it, in order; after a rewrite, with our hooks beside it. */
export function StepsView({ file }: { file: OpenFile }) {
  const { original = file, rewritten } = useSession();
  return (
    <div className="columns grow">
      <Steps file={original} when={rewritten && "before the rewrite"} />
      {rewritten && <Steps file={rewritten} when="after the rewrite" />}
    </div>
  );
}

function Steps({ file, when }: { file: OpenFile; when?: string }) {
  const steps = useAnswer(file, "steps", []);
  const linkToSpot = useSpotLinks(file);
  const summary = useAnswer(file, "summary", []).data;
  const damage = summary?.diagnostics[0];
  const empty = damage ? "No step can be read." : summary?.kind === "object" ? "It adds no step." : "Nothing runs.";
  const inOrder =
    summary?.kind === "object" ? "in the order that it will run, once linked" : "in the order that it runs";
  return (
    <div className="stack grow">
      {damage && <Warnings warnings={[`The file is damaged, so steps may be missing: ${damage}`]} />}
      {Object.entries(PHASES).map(([phase, title]) => (
        <Panel
          key={phase}
          className="grow"
          title={
            <>
              {title} <span className="muted">{when ?? inOrder}</span>
            </>
          }
        >
          <Loaded answer={steps}>
            {(all) => (
              <VirtualTable
                label={when ? `${title} ${when}` : title}
                rows={all.filter((step) => step.phase === phase).map((step, index) => ({ ...step, order: index + 1 }))}
                columns={columnsFor(file, linkToSpot)}
                empty={empty}
                onSelect={(step, how) =>
                  step.function && select({ ...showing(file), ...spotSelection(step.function) }, how)
                }
                onActivate={(step) => step.function && navigate(linkToSpot(step.function))}
              />
            )}
          </Loaded>
        </Panel>
      ))}
    </div>
  );
}

function columnsFor(file: OpenFile, linkToSpot: LinkToSpot): Column<Step & { order: number }>[] {
  return [
    { title: "#", width: "3ch", align: "right", cell: ({ order }) => <span className="muted">{order}</span> },
    { title: "Step", width: "19ch", cell: ({ kind, index }) => (index === undefined ? kind : `${kind}[${index}]`) },
    {
      title: "Function",
      width: "1fr",
      cell: (step) => (
        <>
          {step.is_hook && <span className="tag good spaced">our hook</span>}
          {step.is_displaced && <span className="tag spaced">which calls</span>}
          {step.ignored && (
            <span className="tag warning spaced" title={step.ignored}>
              never runs
            </span>
          )}
          {step.function ? (
            <SpotLink link={linkToSpot} spot={{ ...step.function, label: step.label }} />
          ) : (
            <Name>{step.label}</Name>
          )}
          {step.ignored && <span className="muted"> {step.ignored}</span>}
        </>
      ),
    },
    {
      title: "Slot",
      width: ADDRESS_WIDTH,
      align: "right",
      cell: ({ slot, relocation }) =>
        slot && (
          <a
            href={linkTo(relocation === undefined ? "layout" : "relocations", {
              ...showing(file),
              ...selection({ address: slot }),
              ...entrySelection(file, relocation),
            })}
          >
            {slot}
          </a>
        ),
    },
  ];
}
