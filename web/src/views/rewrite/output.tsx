// What to do with a rewritten file.

import { Commands } from "../../components/Commands";
import { DownloadButton } from "../../components/DownloadButton";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { formatSize, safeFileName } from "../../format";

export function OutputDownload({ output }: { output: File }) {
  return (
    <div className="row">
      <DownloadButton primary name={output.name} contents={() => output}>
        Download
      </DownloadButton>
      <span className="muted clipped">
        {output.name}, {formatSize(output.size)}
      </span>
    </div>
  );
}

export function HowToRun({ original, output: { name } }: { original: OpenFile; output: File }) {
  const program = useAnswer(original, "summary", []).data;
  if (!program) return null;
  if (program.kind === "library") {
    const loadedAs = safeFileName(program.soname ?? original.name);
    return (
      <div className="field">
        <p>Give it the name that programs ask for, and put it first on their path.</p>
        <Commands
          lines={[
            "mkdir -p rewritten",
            `cp ${name} rewritten/${loadedAs}`,
            'LD_LIBRARY_PATH="$PWD/rewritten" YOUR-PROGRAM',
          ]}
        />
      </div>
    );
  }
  const findsLibrariesNearby = program.dynamic.some(({ meaning }) => /\$\{?ORIGIN/.test(meaning ?? ""));
  return (
    <div className="field">
      <p>
        Run it as you would the original. A download loses its execute bit.
        {findsLibrariesNearby && " First move it to the original's folder, from which it finds its libraries."}
      </p>
      <Commands lines={[`chmod +x ${name}`, `./${name}`]} />
    </div>
  );
}
