import { Name } from "./Name";
import "./Instruction.css";

/** Numbers as the disassemblers write them, but not the digits of a register's name. */
const NUMBER = /((?<![\w.])-?(?:0x[0-9a-f]+|\d+)\b)/i;

/** An instruction's text, coloured, and followed by what it refers to. */
export function Instruction({ text, target }: { text: string; target?: { name: string; link?: string } }) {
  const [mnemonic = "", ...operands] = text.split(/\s+/);
  return (
    <span className="instruction">
      <span>
        <span className="mnemonic">{mnemonic.padEnd(7)}</span>{" "}
        {operands
          .join(" ")
          .split(NUMBER)
          .map((piece, index) => (
            <span key={index} className={index % 2 === 1 ? "number" : undefined}>
              {piece}
            </span>
          ))}
      </span>
      {target && !target.link && (
        <span className="muted">
          <Name>{target.name}</Name>
        </span>
      )}
      {target?.link && (
        <a href={target.link}>
          <Name>{target.name}</Name>
        </a>
      )}
    </span>
  );
}
