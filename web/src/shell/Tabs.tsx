import { useEffect, useRef } from "react";
import { useKeys } from "../components/useKeys";
import { linkTo, navigate } from "../router";
import { type View, VIEWS } from "../views";

const DIGITS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "0"];

/** The views that have no letter of their own take the digits, in order. */
const keyOf = (view: View) => view.letter ?? DIGITS[VIEWS.filter(({ letter }) => !letter).indexOf(view)];

export function Tabs({ current }: { current: View }) {
  useKeys(
    VIEWS.flatMap((view) => keyOf(view) ?? []),
    (_, { hotkey }) => {
      const view = VIEWS.find((candidate) => keyOf(candidate) === hotkey);
      if (view) navigate(linkTo(view.name));
    },
  );
  const tabs = useRef<HTMLElement>(null);
  useEffect(() => {
    tabs.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [current]);
  return (
    <nav ref={tabs} className="tabs" aria-label="Views">
      {VIEWS.map((view, index) => (
        <a
          key={view.name}
          href={linkTo(view.name)}
          aria-current={view === current ? "page" : undefined}
          aria-keyshortcuts={keyOf(view)}
          className={!view.showsBytes && VIEWS[index - 1]?.showsBytes ? "group-start" : undefined}
        >
          <view.Icon size={14} />
          {view.title}
        </a>
      ))}
    </nav>
  );
}
