import * as Progress from "@radix-ui/react-progress";
import { formatPercent } from "../format";

interface Props {
  label: string;
  /** Undefined while the end is unknown. */
  progress?: { done: number; total: number };
  onCancel: () => void;
}

export function ProgressBar({ label, progress, onCancel }: Props) {
  const fraction = progress?.total ? Math.min(progress.done / progress.total, 1) : undefined;
  return (
    <div className="progress">
      <span className="progress-label">{label}</span>
      <span className="muted">{fraction !== undefined && formatPercent(fraction)}</span>
      <Progress.Root className="progress-track" aria-label={label} value={fraction} max={1}>
        <Progress.Indicator style={fraction === undefined ? undefined : { width: `${fraction * 100}%` }} />
      </Progress.Root>
      <button onClick={onCancel}>Cancel</button>
    </div>
  );
}
