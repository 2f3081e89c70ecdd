interface End {
  x: number;
  top: number;
  bottom: number;
}

/** The SVG path of a band that curves from one upright edge to another. */
export function ribbonPath(from: End, to: End): string {
  const middle = (from.x + to.x) / 2;
  return (
    `M${from.x},${from.top} C${middle},${from.top} ${middle},${to.top} ${to.x},${to.top} ` +
    `V${to.bottom} C${middle},${to.bottom} ${middle},${from.bottom} ${from.x},${from.bottom} Z`
  );
}
