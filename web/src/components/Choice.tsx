import * as ToggleGroup from "@radix-ui/react-toggle-group";

interface Props<Value extends string> {
  label: string;
  value: Value;
  /** The text for each value. */
  options: Record<Value, string>;
  onChange: (value: Value) => void;
}

/** One of a few values, as a row of joined buttons. */
export function Choice<Value extends string>({ label, value, options, onChange }: Props<Value>) {
  return (
    <ToggleGroup.Root
      type="single"
      className="choice"
      aria-label={label}
      value={value}
      onValueChange={(chosen) => chosen && onChange(chosen as Value)}
    >
      {Object.entries<string>(options).map(([option, text]) => (
        <ToggleGroup.Item key={option} value={option}>
          {text}
        </ToggleGroup.Item>
      ))}
    </ToggleGroup.Root>
  );
}
