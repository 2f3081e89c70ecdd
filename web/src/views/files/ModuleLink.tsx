import type { ReactNode } from "react";
import { choose, useSession } from "../../session";

/** A link into the views of the file with this id, which becomes the chosen one. */
export function ModuleLink({ id, link, children }: { id: string; link: string; children: ReactNode }) {
  return (
    <a
      href={link}
      onClick={(event) => {
        event.preventDefault();
        void choose(id, link);
      }}
    >
      {children}
    </a>
  );
}

/** The id of a file that is this module: the chosen one, if it is. */
export function fileOfModule(identity: string | undefined): string {
  const { inventory, rows, chosen = "" } = useSession.getState();
  if (rows.get(chosen)?.module === identity) return chosen;
  return inventory.modules.find((module) => module.identity === identity)?.file ?? "";
}
