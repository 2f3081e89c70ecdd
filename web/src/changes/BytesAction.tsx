import { useState } from "react";
import { Loaded } from "../components/Loaded";
import { addEdits } from "../edits";
import type { OpenFile } from "../engine/OpenFile";
import { useAnswer } from "../engine/useAnswer";
import { hexBytes } from "../format";
import { EditDialog, EditForm, SelectField, TextField } from "./EditDialog";

/** Of a longer selection, such as a section, the form starts with one byte. */
const MOST_FILLED_IN = 32;

interface Props {
  file: OpenFile;
  address: string;
  offset: string;
  size: number;
}

export function BytesAction({ file, address, offset, size }: Props) {
  const current = useAnswer(file, "hex", [offset, size > MOST_FILLED_IN ? 1 : size]);
  return (
    <EditDialog title={`Change the bytes at ${address}`} button="Change…" isQuiet>
      {(close) => (
        <Loaded answer={current}>
          {({ bytes }) => <BytesForm key={String(bytes)} file={file} address={address} bytes={bytes} close={close} />}
        </Loaded>
      )}
    </EditDialog>
  );
}

function typedBytes(text: string): string {
  const groups = text.split(/[\s,]+/).map((group) => group.replace(/^0x/i, ""));
  if (groups.join("") === "" || !groups.every((group) => /^([\da-f]{2})*$/i.test(group)))
    throw new Error("Write each byte as two hex digits, such as 6f 6b.");
  return groups.join("").toLowerCase();
}

function BytesForm(props: Pick<Props, "file" | "address"> & { bytes: number[]; close: () => void }) {
  const { file, address, close } = props;
  const [form, setForm] = useState("hex");
  const [digits, setDigits] = useState(hexBytes(props.bytes));
  const [text, setText] = useState("");
  const encoded = hexBytes([...new TextEncoder().encode(form === "string" ? `${text}\0` : text)]);
  const apply = () =>
    addEdits(file, [{ op: "set-bytes", address, bytes: typedBytes(form === "hex" ? digits : encoded) }]);
  return (
    <EditForm apply={apply} close={close}>
      {form === "hex" ? (
        <TextField label="New bytes" value={digits} onChange={setDigits} required />
      ) : (
        <TextField label="New text" value={text} onChange={setText} required={form === "text"} />
      )}
      <SelectField
        label="Written as"
        value={form}
        options={["hex", "text", ["string", "text, and a zero byte"]]}
        onChange={setForm}
      />
      <p className="muted">They overwrite as many bytes as you give. Nothing moves to make room.</p>
    </EditForm>
  );
}
