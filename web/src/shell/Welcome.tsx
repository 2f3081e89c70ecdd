import { Flame, Gauge, Microscope, Upload } from "lucide-react";
import { FilePicker } from "../components/FilePicker";
import { takeFiles } from "../drops";
import { plural } from "../format";
import { openSample, SAMPLES } from "../samples";
import { useSession } from "../session";

const FEATURES = [
  {
    Icon: Microscope,
    title: "Understand it",
    text: "Layout, relocations, start-up order and code of any ELF file, all linked to its bytes. Stub, log or replace a function.",
  },
  {
    Icon: Gauge,
    title: "Instrument it",
    text: "Add exact counters to a program as it ships: stripped, with no source and no relink.",
  },
  {
    Icon: Flame,
    title: "See what ran",
    text: "Run the download, then drop its profile here to find what is hot and what never ran, and to optimize it.",
  },
];

export function Welcome() {
  const waitingProfiles = useSession(({ inventory }) => inventory.files.filter(({ usage }) => usage).length);
  return (
    <main className="welcome grow scrolls">
      <div className="welcome-title">
        <h2>Look inside a Linux program, and rewrite it</h2>
        <p className="muted">
          Everything happens in this tab. The page cannot reach the network, so your files stay here.
        </p>
      </div>
      <div className="welcome-drop stack">
        <Upload size={28} />
        <p>
          {waitingProfiles > 0
            ? `${plural(waitingProfiles, "profile")} received. Now drop the original program.`
            : "Drop a program, library, object file, folder or archive anywhere"}
        </p>
        <div className="row">
          <FilePicker className="primary" onPick={takeFiles}>
            Choose a file
          </FilePicker>
          <FilePicker className="quiet" onPick={takeFiles} folder>
            or a folder
          </FilePicker>
        </div>
        <div className="row muted">
          or try a sample for
          {SAMPLES.map((sample) => (
            <button key={sample.cpu} onClick={() => void openSample(sample)}>
              {sample.cpu}
            </button>
          ))}
        </div>
      </div>
      <div className="welcome-features">
        {FEATURES.map(({ Icon, title, text }) => (
          <div key={title}>
            <h3 className="row">
              <Icon size={16} />
              {title}
            </h3>
            <p className="muted">{text}</p>
          </div>
        ))}
      </div>
    </main>
  );
}
