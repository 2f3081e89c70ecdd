import { FilePicker } from "../../components/FilePicker";
import { Panel } from "../../components/Panel";
import { isRecording, takeFiles } from "../../drops";
import { useSession } from "../../session";
import { FileList } from "../files/FileList";

/** The recordings and debug files of the module with this identity, or of all. */
export function ProfileFiles({ module }: { module?: string }) {
  const { files } = useSession().inventory;
  const own = files.filter(({ belongs_to }) => belongs_to.some((owner) => owner === (module ?? owner)));
  const title = (
    <>
      Files <span className="muted">The current profiles are added up, each run once.</span>
    </>
  );
  return (
    <Panel title={title} tools={<FilePicker onPick={takeFiles}>Add files</FilePicker>} className="grow">
      <FileList files={[...own.filter(isRecording), ...own.filter((row) => row.is_elf && row.class !== "rewritten")]} />
    </Panel>
  );
}
