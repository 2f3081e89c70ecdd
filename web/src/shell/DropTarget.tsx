import { type FileWithPath, fromEvent } from "file-selector";
import { useEffect, useState } from "react";
import { take } from "../drops";
import type { Brought } from "../engine/Workspace";
import { useSession } from "../session";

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
      filesOf(event).then(take, (error: unknown) => useSession.setState({ problem: error as Error }));
    });
    return () => listening.abort();
  }, []);
  return dragging && <div className="drop-target">Drop programs, folders, archives or profiles</div>;
}

async function filesOf(event: DragEvent): Promise<Brought[]> {
  // The event's items are gone after the first wait.
  const items = [...(event.dataTransfer?.items ?? [])].map((item) => ({ entry: item.webkitGetAsEntry(), item }));
  const folders = items.flatMap(({ entry }) => (entry?.isDirectory ? entry.name : []));
  // Through its entry, a file would get another name if one dropped with it has the same.
  const loose = items.flatMap(({ entry, item }) => (entry?.isDirectory ? [] : (item.getAsFile() ?? [])));
  const walked = folders.length > 0 ? await fromEvent(event) : [];
  const within = walked
    .filter((item): item is FileWithPath => item instanceof File)
    .map((file) => ({ file, path: file.relativePath.replace(/^\.?\//, "") }))
    .filter(({ path }) => path.includes("/"));
  const empty = folders.filter((folder) => !within.some(({ path }) => path.startsWith(`${folder}/`)));
  return [...loose.map((file) => ({ file, path: file.name })), ...within, ...empty.map((path) => ({ path }))];
}
