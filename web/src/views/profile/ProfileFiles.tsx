import { X } from "lucide-react";
import { Choice } from "../../components/Choice";
import { FilePicker } from "../../components/FilePicker";
import { Name } from "../../components/Name";
import { Panel } from "../../components/Panel";
import { formatSize, printable } from "../../format";
import { addDebugFiles, takeFiles, useSession } from "../../session";
import { type LoadedProfiles, setSide } from "./loading";

const SIDES = { current: "Current", baseline: "Baseline", off: "Off" };
const TIME = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium" });

export function ProfileFiles({ loaded }: { loaded: LoadedProfiles }) {
  const { profiles, debugFiles, foreign, refusals } = loaded;
  const tools = (
    <>
      <FilePicker onPick={addDebugFiles}>Add a debug file</FilePicker>
      <FilePicker onPick={takeFiles}>Add profiles</FilePicker>
    </>
  );
  return (
    <Panel
      title={
        <>
          Files <span className="muted">The current profiles are added up, each run once.</span>
        </>
      }
      tools={tools}
      className="grow"
    >
      <ul className="profile-list scrolls" aria-label="Files">
        {profiles.map((profile) => (
          <li key={profile.id}>
            <FileFacts file={profile.origin} />
            {foreign.has(profile) && <span className="tag warning">Of another program or build</span>}
            {refusals.has(profile) && <span className="tag error">Refused</span>}
            <Choice
              label={`Use of ${printable(profile.origin.name)}`}
              value={profile.side}
              options={SIDES}
              onChange={(side) => setSide(profile, side)}
            />
            <Remove
              file={profile.origin}
              onClick={() => useSession.setState({ profiles: profiles.filter((other) => other !== profile) })}
            />
          </li>
        ))}
        {debugFiles.map((file, index) => (
          <li key={`debug ${index}`}>
            <FileFacts file={file} />
            {refusals.has(file) ? (
              <span className="tag error">Refused</span>
            ) : (
              <span className="tag good">Debug file</span>
            )}
            <Remove
              file={file}
              onClick={() => useSession.setState({ debugFiles: debugFiles.filter((other) => other !== file) })}
            />
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function FileFacts({ file }: { file: File & { path?: string } }) {
  return (
    <div className="grow clipped">
      <b>
        <Name>{file.path?.replace(/^\.?\//, "") ?? file.name}</Name>
      </b>{" "}
      <span className="muted">
        {formatSize(file.size)}, {TIME.format(file.lastModified)}
      </span>
    </div>
  );
}

function Remove({ file, onClick }: { file: File; onClick: () => void }) {
  return (
    <button className="quiet" aria-label={`Remove ${printable(file.name)}`} onClick={onClick}>
      <X size={16} />
    </button>
  );
}
