import { fromEvent } from "file-selector";
import { useEffect, useState } from "react";
import { takeFiles, useSession } from "../session";

/** Makes the whole window take dropped files and folders. */
export function DropTarget() {
  const [dragging, setDragging] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const on = (type: "dragover" | "dragleave" | "drop", listener: (event: DragEvent) => void) =>
      addEventListener(
        type,
        (event) => {
          if (!event.dataTransfer?.types.includes("Files")) return;
          event.preventDefault();
          setDragging(type === "dragover");
          listener(event);
        },
        { signal: listening.signal },
      );
    on("dragover", () => undefined);
    on("dragleave", (event) => setDragging(event.relatedTarget !== null));
    on("drop", (event) => {
      fromEvent(event).then(
        (items) => takeFiles(items.filter((item) => item instanceof File)),
        (error: unknown) => useSession.setState({ problem: error as Error }),
      );
    });
    return () => listening.abort();
  }, []);
  return dragging && <div className="drop-target">Drop a program, or its profiles</div>;
}
