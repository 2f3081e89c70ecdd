// The commands that run a download.

import type { FileRow } from "#core";
import { Commands } from "../../components/Commands";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { printable, safeFileName } from "../../format";
import { type Rewrite, useSession } from "../../session";
import type { Download } from "./assemble";
import type { Result } from "./job";

export function HowToRun({ kind, result: { download, outcomes } }: { kind: Rewrite; result: Result<unknown> }) {
  const [first] = outcomes;
  if (download.unpacked) return <RunTree kind={kind} name={download.file.name} modules={download.unpacked} />;
  return first?.output && <RunFile kind={kind} row={first.row} output={first.output} />;
}

function RunFile({ kind, row, output }: { kind: Rewrite; row: FileRow; output: OpenFile }) {
  const program = useAnswer(useSummarised(row, output), "summary", []).data;
  if (!program) return <p aria-busy />;
  const { name } = output;
  if (program.kind === "library") {
    const loadedAs = safeFileName(program.soname ?? row.name);
    return (
      <div className="field">
        <p>Give it the name that programs ask for, and put it first on their path.</p>
        <Commands
          lines={[`mkdir -p ${kind}`, `cp ${name} ${kind}/${loadedAs}`, `LD_LIBRARY_PATH="$PWD/${kind}" YOUR-PROGRAM`]}
        />
      </div>
    );
  }
  // A link keeps the name, by which busybox and its like choose what to do, and leaves $ORIGIN where the file is.
  const link = `${kind}/${safeFileName(row.name)}`;
  const findsLibrariesNearby = program.dynamic.some(({ meaning }) => /\$\{?ORIGIN/.test(meaning ?? ""));
  return (
    <div className="field">
      <p>
        Give it back its execute bit and its name, and run it as you would the original.
        {findsLibrariesNearby && " First move it to the original's folder, from which it finds its libraries."}
      </p>
      <Commands lines={[`chmod +x ${name}`, `mkdir -p ${kind} && ln -sf ../${name} ${link}`, link]} />
    </div>
  );
}

/** The original if it is open already, so that no worker is started for the output. */
function useSummarised(row: FileRow, output: OpenFile): OpenFile {
  return useSession(({ chosen, original }) => (chosen === row.id && original ? original : output));
}

function RunTree({ kind, name, modules }: { kind: Rewrite; name: string; modules: NonNullable<Download["unpacked"]> }) {
  const chosen = useSession((session) => session.chosen);
  const plain = modules.filter(({ path }) => path === printable(path) && !path.split("/").includes(".."));
  const programs = plain.filter(({ row }) => row.class === "program");
  const program = programs.find(({ row }) => row.id === chosen) ?? programs[0];
  const libraries = plain.filter(({ row }) => row.class === "library");
  const folders = new Set(libraries.map(({ path }) => `${kind}/${path}`.replace(/\/[^/]*$/, "")));
  const isWheel = name.endsWith(".whl");
  const command = [
    kind === "instrumented" && 'BOLT_WEB_PROFILE_DIR="$PWD/profiles"',
    !isWheel && folders.size > 0 && `LD_LIBRARY_PATH=${[...folders].map((it) => `"$PWD"/${quoted(it)}`).join(":")}`,
    program && !isWheel ? quoted(`${kind}/${program.path}`) : "YOUR-PROGRAM",
  ];
  return (
    <div className="field">
      <p>{isWheel ? "Install" : "Unpack"} it, and run it as you would the original.</p>
      <Commands lines={[unpacking(name, kind), command.filter(Boolean).join(" ")]} />
    </div>
  );
}

function unpacking(name: string, folder: string): string {
  if (name.endsWith(".whl")) return `pip install --force-reinstall --no-deps ${name}`;
  if (name.endsWith(".deb")) return `dpkg-deb -x ${name} ${folder}`;
  if (/\.(zip|jar)$/.test(name)) return `unzip -qo ${name} -d ${folder}`;
  return `mkdir -p ${folder} && tar -xf ${name} -C ${folder}`;
}

/** A path from the user's archive stays one plain word in a shell. */
function quoted(path: string): string {
  return /^[\w./+-]+$/.test(path) ? path : `'${path.replaceAll("'", `'\\''`)}'`;
}
