import { Facts } from "../../components/Facts";
import { Loaded } from "../../components/Loaded";
import { Panel } from "../../components/Panel";
import type { OpenFile } from "../../engine/OpenFile";
import { useAnswer } from "../../engine/useAnswer";

export function OverviewView({ file }: { file: OpenFile }) {
  return (
    <Panel title="File" className="grow">
      <Loaded answer={useAnswer(file, "size", [])}>{(size) => <Facts facts={{ Size: size }} />}</Loaded>
    </Panel>
  );
}
