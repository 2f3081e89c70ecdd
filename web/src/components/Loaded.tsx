import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Problem } from "./Problem";

/** Draws an answer once it has arrived, and until then its error or a placeholder. */
export function Loaded<T>({ answer, children }: { answer: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  if (answer.isError) return <Problem error={answer.error} />;
  if (answer.isSuccess) return children(answer.data);
  return (
    <p className="placeholder" aria-busy>
      Loading…
    </p>
  );
}
