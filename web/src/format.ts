// How numbers and names are written. Addresses are hex strings or bigints, never numbers, which lose their top bits.

const COUNT = new Intl.NumberFormat("en");
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });
const SIZE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];

/** An unknown count is written as a question mark, never as zero. */
export function formatCount(count: number | bigint | null | undefined): string {
  return count === null || count === undefined ? "?" : COUNT.format(count);
}

export function formatSize(bytes: number): string {
  const step = Math.floor(Math.log10(Math.max(Number(bytes.toPrecision(3)), 1)) / 3);
  return `${THREE_DIGITS.format(bytes / 1000 ** step)} ${SIZE_UNITS[step] ?? ""}`;
}

export function formatPercent(fraction: number): string {
  return PERCENT.format(fraction);
}

export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function hex(value: bigint | number): string {
  return value < 0 ? `-0x${(-value).toString(16)}` : `0x${value.toString(16)}`;
}

/** A hex number as the core takes it, from one as other tools print it: `24008`, `000000024008` or `-0x4`. */
export function typedHex(text: string): string | undefined {
  const [, sign, digits] = /^([-+]?)(?:0x)?0*([0-9a-f]{1,16})$/i.exec(text.trim()) ?? [];
  return digits && `${sign === "-" ? sign : ""}0x${digits.toLowerCase()}`;
}

/** Spells out control and direction characters, with which a name from a file could hide or reorder what is shown. */
export function printable(name: string): string {
  return name.replace(/[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`);
}

/** A file name that browsers save unchanged and that a shell takes as one plain word. */
export function safeFileName(name: string): string {
  return name.replace(/[^\w.+-]/g, "_").replace(/^[.-]/, "_");
}

export function hexBytes(bytes: readonly number[]): string {
  return bytes.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
}
