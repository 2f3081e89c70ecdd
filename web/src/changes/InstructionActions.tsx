import type { CodeLine } from "#core";
import { addEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { act } from "../session";
import { EditDialog, EditForm } from "./EditDialog";
import { useNewCode } from "./NewCode";

/** The conditional branches of x86-64, AArch64 and RISC-V. It only says where to offer the edit; the core checks it. */
const BRANCH = /^(bnd )?(j(?!mp|al|r\b)[a-z]+|b\.\w+|[ct]bn?z|(c\.)?b(eq|ne|lt|ge|gt|le)[uz]?)\s/;

export function InstructionActions({ file, line }: { file: OpenFile; line: CodeLine }) {
  const address = line.position;
  const setBranch = (taken: boolean) => void act(() => addEdits(file, [{ op: "set-branch", address, taken }]));
  return (
    <div className="row" role="group" aria-label="Change the instruction">
      <span className="muted">Instruction</span>
      <EditDialog title={`Call a function before ${address}`} button="Call before…">
        {(close) => <CallForm file={file} address={address} close={close} />}
      </EditDialog>
      {BRANCH.test(line.text) && (
        <>
          <button onClick={() => setBranch(true)}>Always branch</button>
          <button onClick={() => setBranch(false)}>Never branch</button>
        </>
      )}
    </div>
  );
}

function CallForm({ file, address, close }: { file: OpenFile; address: string; close: () => void }) {
  const code = useNewCode(file, "Function to call");
  return (
    <EditForm apply={() => code.apply({ op: "call-at", address, call: code.name })} close={close}>
      <p className="muted">
        It takes a <code>struct bolt_web_registers *</code>, and may change the registers.
      </p>
      {code.fields}
    </EditForm>
  );
}
