import { useHotkeys } from "react-hotkeys-hook";
import { linkTo, navigate } from "../router";
import { type View, VIEWS } from "../views";

const DIGITS = ["1", "2", "3", "4", "5", "6", "7", "8", "9", "0"];

export function Tabs({ current }: { current: View }) {
  useHotkeys(DIGITS, (_, { hotkey }) => {
    const view = VIEWS[DIGITS.indexOf(hotkey)];
    if (view) navigate(linkTo(view.name));
  });
  return (
    <nav className="tabs" aria-label="Views">
      {VIEWS.map((view, index) => (
        <a
          key={view.name}
          href={linkTo(view.name)}
          aria-current={view === current ? "page" : undefined}
          aria-keyshortcuts={DIGITS[index]}
          className={!view.showsBytes && VIEWS[index - 1]?.showsBytes ? "group-start" : undefined}
        >
          <view.Icon size={14} />
          {view.title}
        </a>
      ))}
    </nav>
  );
}
