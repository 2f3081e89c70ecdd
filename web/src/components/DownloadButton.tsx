import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import type { ReactNode } from "react";
import { safeFileName } from "../format";
import { Problem } from "./Problem";

// The browser may still be reading the blob when the click returns.
const URL_LIFETIME_MS = 60_000;

interface Props {
  name: string;
  /** Called on the click, so that nothing is made that nobody wants. */
  contents: () => BlobPart | Promise<BlobPart>;
  onSaved?: () => void;
  primary?: boolean;
  children: ReactNode;
}

export function DownloadButton({ name, contents, onSaved, primary, children }: Props) {
  const download = useMutation({
    mutationFn: async () => save(safeFileName(name), await contents()),
    onSuccess: onSaved,
  });
  return (
    <>
      <button
        className={primary ? "primary" : undefined}
        disabled={download.isPending}
        onClick={() => download.mutate()}
      >
        <Download size={15} />
        {children}
      </button>
      {download.error && <Problem error={download.error} />}
    </>
  );
}

function save(name: string, contents: BlobPart): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([contents], { type: "application/octet-stream" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), URL_LIFETIME_MS);
}
