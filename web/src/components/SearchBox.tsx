import { Search } from "lucide-react";
import { useEffect, useRef } from "react";
import { linkWith, navigate, useMemory, useRoute } from "../router";

/** A text filter kept in the route's parameter `param`. The "/" key comes here, and the down arrow leaves for the rows. */
export function SearchBox({ label, param = "find" }: { label: string; param?: string }) {
  const text = useRoute().params[param] ?? "";
  const input = useRef<HTMLInputElement>(null);
  const remembered = useMemory(`search ${label}`, () => ({ focused: document.activeElement === input.current }));
  useEffect(() => {
    if (remembered?.focused) input.current?.focus({ preventScroll: true });
  }, [remembered]);
  return (
    <label className="search">
      <Search size={14} />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        spellCheck={false}
        value={text}
        onChange={({ target }) => navigate(linkWith({ [param]: target.value }), { replace: true })}
        onKeyDown={({ key, currentTarget }) => {
          if (key === "ArrowDown") currentTarget.closest(".panel")?.querySelector<HTMLElement>("[role=grid]")?.focus();
        }}
      />
    </label>
  );
}
