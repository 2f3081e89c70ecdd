import { DownloadButton } from "../../components/DownloadButton";

/** The output of a stripped file has a debug file if the input has. */
export interface WithDebugFile {
  debugFile: File | undefined;
}

export function DebugFileDownload({ debugFile }: WithDebugFile) {
  if (!debugFile) return null;
  return (
    <div className="row">
      <DownloadButton name={debugFile.name} contents={() => Promise.resolve(debugFile)}>
        Save the debug file
      </DownloadButton>
      <span className="muted">Debuggers look for {debugFile.name} beside the output.</span>
    </div>
  );
}
