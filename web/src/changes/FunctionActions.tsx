import { useState } from "react";
import type { Edit, ValueType } from "#core";
import { addEdits, useEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { hex } from "../format";
import { EditDialog, EditForm, SelectField, TextField } from "./EditDialog";
import { useNewCode } from "./NewCode";

const TYPES: ValueType[] = ["int", "long", "hex", "string", "double"];
const MOST_ARGUMENTS = 16;

/** How people name the symbol through which a wrapper calls the old function. */
const SOUNDS_ORIGINAL = /^_*(real|orig|original|old)_|_(real|orig|original|old)$|^original$/;

interface Props {
  file: OpenFile;
  /** What the edits call the function: its address, which is never ambiguous, or an import's name. */
  target: string;
  name: string;
}

type FormProps = Props & { close: () => void };

export function FunctionActions(props: Props) {
  return (
    <div className="row" role="group" aria-label="Change the function">
      <span className="muted">Function</span>
      <EditDialog title={`Log the calls of ${props.name}`} button="Log calls…">
        {(close) => <LogForm {...props} close={close} />}
      </EditDialog>
      <EditDialog title={`Make ${props.name} return at once`} button="Stub…">
        {(close) => <StubForm {...props} close={close} />}
      </EditDialog>
      <EditDialog title={`Replace or wrap ${props.name}`} button="Replace…">
        {(close) => <ReplaceForm {...props} close={close} />}
      </EditDialog>
    </div>
  );
}

const typeOf = (text: string) => TYPES.find((type) => type === text);

function LogForm({ file, target, close }: FormProps) {
  const earlier = useEdits(file)
    .list.filter((edit) => edit.op === "log-calls")
    .find((edit) => edit.function === target);
  const [types, setTypes] = useState(earlier?.arguments ?? []);
  const [returns, setReturns] = useState(earlier?.returns);
  const edit: Edit = { op: "log-calls", function: target, arguments: types, returns };
  return (
    <EditForm apply={() => addEdits(file, [edit])} close={close}>
      <p className="muted">Each call writes a line to stderr. Give the types of the values to show.</p>
      <div className="argument-types">
        {[...types, ""].slice(0, MOST_ARGUMENTS).map((type, index) => (
          <SelectField
            key={index}
            label={`Argument ${index + 1}`}
            value={type}
            options={[["", "none"], ...TYPES]}
            onChange={(chosen) => setTypes(types.toSpliced(index, 1, ...TYPES.filter((it) => it === chosen)))}
          />
        ))}
      </div>
      <SelectField
        label="Result"
        value={returns ?? ""}
        options={[["", "none: log as the call begins"], ...TYPES]}
        onChange={(chosen) => setReturns(typeOf(chosen))}
      />
    </EditForm>
  );
}

/** A number as C writes it, in the form that an edit list has. */
function typedNumber(text: string): string {
  const [, sign, digits] = /^(-?)(\d+|0x[\da-f]+)$/i.exec(text) ?? [];
  const value = digits === undefined ? undefined : sign ? -BigInt(digits) : BigInt(digits);
  if (value === undefined || value < -(2n ** 63n) || value >= 2n ** 64n)
    throw new Error("The value must be a 64-bit integer, such as 1, -1 or 0x40.");
  return hex(BigInt.asIntN(64, value));
}

function StubForm({ file, target, close }: FormProps) {
  const [text, setText] = useState("0");
  const value = text.trim();
  const apply = () =>
    addEdits(file, [{ op: "return", function: target, value: value ? typedNumber(value) : undefined }]);
  return (
    <EditForm apply={apply} close={close}>
      <TextField label="Value to return" value={text} onChange={setText} />
      <p className="muted">An integer or a pointer, such as 1, -1 or 0x40. Leave it empty for void.</p>
    </EditForm>
  );
}

function ReplaceForm({ file, target, name, close }: FormProps) {
  const code = useNewCode(file, "New function", name);
  const taken = useEdits(file).list.flatMap((edit) =>
    edit.op === "replace-function" && edit.function !== target ? [edit.original] : [],
  );
  const originals = code.offer?.originals.filter((symbol) => !taken.includes(symbol)) ?? [];
  const likely = originals.filter((symbol) => SOUNDS_ORIGINAL.test(symbol));
  // Where the object has several functions, only a name such as `real_f` for `my_f` shows whose original that is.
  const isLone = likely.length === 1 && code.offer?.functions.length === 1;
  const guess = likely.find((symbol) => isLone || `_${code.name}`.endsWith(`_${symbol.replace(SOUNDS_ORIGINAL, "")}`));
  const [picked, setPicked] = useState<string>();
  const original = picked === "" ? undefined : (originals.find((symbol) => symbol === picked) ?? guess);
  const [returns, setReturns] = useState<ValueType>();
  const apply = () => code.apply({ op: "replace-function", function: target, with: code.name, original, returns });
  return (
    <EditForm apply={apply} close={close}>
      <p className="muted">Every call goes to the new function, which may call the old one.</p>
      {code.fields}
      {originals.length > 0 && (
        <SelectField
          label="It calls the old function as"
          value={original ?? ""}
          options={[["", "(it does not)"], ...originals]}
          onChange={setPicked}
        />
      )}
      <SelectField
        label="Result"
        value={returns ?? ""}
        options={[["", "as the code shows"], ["long", "an integer or a pointer"], "double"]}
        onChange={(chosen) => setReturns(typeOf(chosen))}
      />
    </EditForm>
  );
}
