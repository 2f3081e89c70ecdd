import * as Dialog from "@radix-ui/react-dialog";
import { useMutation } from "@tanstack/react-query";
import { type ComponentProps, type ReactNode, useState } from "react";
import { Problem } from "../components/Problem";
import { printable } from "../format";
import "./changes.css";

interface Props {
  title: string;
  /** The button's text. With `isQuiet` it is an icon or a word among links, and the title names the button. */
  button: ReactNode;
  isQuiet?: boolean;
  /** An `EditForm`, which starts afresh each time that the dialog opens. */
  children: (close: () => void) => ReactNode;
}

/** A button beside the thing to change, which asks for the details. */
export function EditDialog({ title, button, isQuiet, children }: Props) {
  const [open, setOpen] = useState(false);
  const name = isQuiet ? printable(title) : undefined;
  return (
    <Dialog.Root open={open} onOpenChange={setOpen}>
      <Dialog.Trigger className={isQuiet ? "inline" : undefined} aria-label={name} title={name}>
        {button}
      </Dialog.Trigger>
      <Dialog.Portal>
        <Dialog.Overlay className="overlay" />
        <Dialog.Content className="dialog edit-dialog padded stack" aria-describedby={undefined}>
          <Dialog.Title>{printable(title)}</Dialog.Title>
          {children(() => setOpen(false))}
        </Dialog.Content>
      </Dialog.Portal>
    </Dialog.Root>
  );
}

interface FormProps {
  /** Makes the edit. If it fails, the form stays as it was typed, and says why. */
  apply: () => Promise<void>;
  close: () => void;
  children: ReactNode;
}

export function EditForm({ apply, close, children }: FormProps) {
  const { mutate, isPending, error } = useMutation({ mutationFn: apply, onSuccess: close });
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!isPending) mutate();
      }}
    >
      {children}
      {error && <Problem error={error} />}
      <div className="row buttons">
        <Dialog.Close>Close</Dialog.Close>
        <button className="primary" aria-busy={isPending}>
          {isPending ? "Applying…" : "Apply"}
        </button>
      </div>
    </form>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

export function TextField({ label, onChange, ...input }: FieldProps & Omit<ComponentProps<"input">, "onChange">) {
  return (
    <label className="field">
      {label}
      <input spellCheck={false} autoComplete="off" onChange={({ target }) => onChange(target.value)} {...input} />
    </label>
  );
}

/** An option is a value that is its own text, or a value and a text. */
export function SelectField(props: FieldProps & { options: (string | [string, string])[] }) {
  const { label, value, onChange, options } = props;
  return (
    <label className="field">
      {label}
      <select aria-label={label} value={value} onChange={({ target }) => onChange(target.value)}>
        {options
          .map((option) => (typeof option === "string" ? ([option, option] as const) : option))
          .map(([option, text]) => (
            <option key={option} value={option}>
              {printable(text)}
            </option>
          ))}
      </select>
    </label>
  );
}
