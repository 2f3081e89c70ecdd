// How times are written. They are in nanoseconds.

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const UNITS = ["ns", "µs", "ms", "s"] as const;

function unitOf(nanoseconds: number): { scale: number; name: string } {
  const step = Math.min(Math.floor(Math.log10(Math.max(nanoseconds, 1)) / 3), UNITS.length - 1);
  return { scale: 1000 ** step, name: UNITS[step] ?? "" };
}

export function formatTime(nanoseconds: number): string {
  const { scale, name } = unitOf(Number(nanoseconds.toPrecision(3)));
  return `${THREE_DIGITS.format(nanoseconds / scale)} ${name}`;
}

/** A moment, in the unit of `latest` and with the digits that tell it from one `step` away. */
export function formatMoment(nanoseconds: number, step: number, latest = nanoseconds): string {
  const { scale, name } = unitOf(latest);
  const digits = Math.max(Math.round(Math.log10(scale)) - Math.floor(Math.log10(Math.max(step, 1))), 0);
  return `${(nanoseconds / scale).toFixed(digits)} ${name}`;
}
