import { type FileWithPath, fromEvent } from "file-selector";
import { useEffect, useState } from "react";
import { take } from "../drops";
import type { Brought } from "../engine/Workspace";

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
      void take(filesOf(event));
    });
    return () => listening.abort();
  }, []);
  return dragging && <div className="drop-target">Drop programs, folders, archives or profiles</div>;
}

async function filesOf(event: DragEvent): Promise<Brought[]> {
  // The event's items are gone after the first wait.
  const entries = [...(event.dataTransfer?.items ?? [])].map((item) => item.webkitGetAsEntry());
  const folders = entries.flatMap((entry) => (entry?.isDirectory ? entry.name : []));
  const files = (await fromEvent(event)).filter((item): item is FileWithPath => item instanceof File);
  const brought = files.map((file) => ({ file, path: file.relativePath.replace(/^\.?\//, "") }));
  const empty = folders.filter((folder) => !brought.some(({ path }) => path.startsWith(`${folder}/`)));
  // Chromium calls the second of two dropped files with one name "util (1).c".
  const paths = new Set(brought.map(({ path }) => path));
  for (const item of brought.filter(({ path }) => !path.includes("/"))) {
    const unnumbered = item.path.replace(/ \(\d+\)(?=\.|$)/, "");
    if (paths.has(unnumbered)) item.path = unnumbered;
  }
  return [...brought, ...empty.map((path) => ({ path }))];
}
