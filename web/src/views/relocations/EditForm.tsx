import { useMutation } from "@tanstack/react-query";
import { useId, useState } from "react";
import type { Edit, RelocationDetail } from "#core";
import { Problem } from "../../components/Problem";
import { addEdits, useEdits } from "../../edits";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";
import { typedHex } from "../../format";

const FIELD_LABELS = { offset: "Offset", section: "Section", type: "Type", symbol: "Symbol", addend: "Addend" };
type Field = keyof typeof FIELD_LABELS;
type Values = Record<Field, string>;

const NO_VALUES: Values = { offset: "", section: "", type: "", symbol: "", addend: "" };

interface Operation {
  title: string;
  required: Field[];
  optional?: Field[];
  edit: (values: Values) => Edit;
}

/** An optional field that is left empty is left out. */
const given = (value: string) => value || undefined;

const NEW_ENTRY: Operation[] = [
  {
    title: "Add an entry",
    required: ["offset", "type"],
    optional: ["symbol", "addend", "section"],
    edit: ({ offset, type, symbol, addend, section }) => ({
      op: "add",
      offset,
      type,
      symbol: given(symbol),
      addend: given(addend),
      section: given(section),
    }),
  },
  {
    title: "Point a slot at",
    required: ["offset", "symbol"],
    optional: ["section"],
    edit: ({ offset, symbol, section }) => ({ op: "point-at", offset, symbol, section: given(section) }),
  },
  { title: "Add an import", required: ["symbol"], edit: ({ symbol }) => ({ op: "add-import", symbol }) },
];

/** What can be done to an entry, the likeliest first. */
function operationsOn({ selector, row, info }: RelocationDetail): Operation[] {
  const { offset, section } = selector;
  const imported = row.target ? undefined : row.symbol;
  const operations: (Operation | false)[] = [
    imported !== undefined && {
      title: "Redirect import",
      required: ["symbol"],
      edit: ({ symbol }) => ({ op: "redirect-import", from: imported, to: symbol }),
    },
    !info.in_instruction && {
      title: "Point at",
      required: ["symbol"],
      edit: ({ symbol }) => ({ op: "point-at", offset, section, symbol }),
    },
    { title: "Set symbol", required: ["symbol"], edit: ({ symbol }) => ({ op: "set-symbol", ...selector, symbol }) },
    { title: "Set addend", required: ["addend"], edit: ({ addend }) => ({ op: "set-addend", ...selector, addend }) },
    {
      title: "Set type",
      required: ["type"],
      optional: ["symbol", "addend"],
      edit: ({ type, symbol, addend }) => ({
        op: "set-type",
        ...selector,
        type,
        symbol: given(symbol),
        addend: given(addend),
      }),
    },
    { title: "Remove", required: [], edit: () => ({ op: "remove", ...selector }) },
  ];
  return operations.filter((operation) => operation !== false);
}

/** Puts the numbers among the fields that are in use into the form that an edit list has. */
function withHexNumbers(values: Values, { required, optional = [] }: Operation): Values {
  const number = (field: "offset" | "addend") => {
    const text = [...required, ...optional].includes(field) ? values[field] : "";
    const value = text && typedHex(text);
    if (value === undefined || (field === "offset" && value.startsWith("-")))
      throw new Error(`The ${field} must be a 64-bit hex number, such as 24008 or 0x24008.`);
    return value;
  };
  // No name starts with a digit, so that is an address.
  const symbol = (/^\d/.test(values.symbol) ? typedHex(values.symbol) : undefined) ?? values.symbol;
  return { ...values, offset: number("offset"), addend: number("addend"), symbol };
}

/** Redirecting to a name that the file does not have imports it first. */
async function withImport(file: OpenFile, edit: Edit, earlier: Edit[]): Promise<Edit[]> {
  if (edit.op !== "redirect-import" || /^(0x|#)/.test(edit.to)) return [edit];
  const isImported = earlier.some((other) => other.op === "add-import" && other.symbol === edit.to);
  return isImported || (await file.ask("hasSymbol", edit.to))
    ? [edit]
    : [{ op: "add-import", symbol: edit.to, weak: false }, edit];
}

/** Edits `entry`, or without one adds something new. */
export function EditForm({ file, entry }: { file: OpenFile; entry?: RelocationDetail }) {
  const operations = entry ? operationsOn(entry) : NEW_ENTRY;
  const [title, setTitle] = useState<string>();
  const operation = operations.find((candidate) => candidate.title === title) ?? operations[0];
  const [values, setValues] = useState(NO_VALUES);
  const { list } = useEdits(file);
  const apply = useMutation({
    mutationFn: async (chosen: Operation) =>
      addEdits(file, await withImport(file, chosen.edit(withHexNumbers(values, chosen)), list)),
    onSuccess: () => setValues(NO_VALUES),
  });
  if (!operation) return null;

  const { required, optional = [] } = operation;
  return (
    <form
      className="edit-form"
      onSubmit={(event) => {
        event.preventDefault();
        apply.mutate(operation);
      }}
    >
      <select aria-label="Edit" value={operation.title} onChange={({ target }) => setTitle(target.value)}>
        {operations.map((candidate) => (
          <option key={candidate.title}>{candidate.title}</option>
        ))}
      </select>
      {[...required, ...optional].map((field) => (
        <Input
          key={field}
          file={file}
          field={field}
          required={required.includes(field)}
          value={values[field]}
          onChange={(value) => setValues({ ...values, [field]: value.trim() })}
        />
      ))}
      <button disabled={apply.isPending}>Apply</button>
      {apply.error && <Problem error={apply.error} />}
    </form>
  );
}

interface InputProps {
  file: OpenFile;
  field: Field;
  required: boolean;
  value: string;
  onChange: (value: string) => void;
}

function Input({ file, field, required, value, onChange }: InputProps) {
  const list = useId();
  const symbols = useAnswer(file, "symbols", field === "symbol" && value ? [{ text: value }, 0, 20] : undefined).data;
  const types = useAnswer(file, "relocationTypes", field === "type" ? [] : undefined).data;
  const suggestions = new Set((types ?? symbols?.rows)?.map(({ name }) => name));
  const isNumber = field === "offset" || field === "addend";
  return (
    <>
      <input
        aria-label={FIELD_LABELS[field]}
        placeholder={`${FIELD_LABELS[field]}${isNumber ? " in hex" : ""}${required ? "" : " (optional)"}`}
        list={list}
        required={required}
        spellCheck={false}
        autoComplete="off"
        value={value}
        onChange={({ target }) => onChange(target.value)}
      />
      <datalist id={list}>
        {[...suggestions].map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}
