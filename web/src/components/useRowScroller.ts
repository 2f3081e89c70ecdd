// Browsers cap an element's height (Firefox near 17 million pixels), and a million rows need more. Past the cap the
// scrolling area stays at MAX_HEIGHT, and each pixel scrolled stands for `stretch` pixels of rows.

import { observeElementOffset, useVirtualizer } from "@tanstack/react-virtual";
import { type RefObject, useCallback, useLayoutEffect, useRef } from "react";

export const ROW_HEIGHT = 24;
const MAX_HEIGHT = 16_000_000;

export interface RowScroller {
  ref: RefObject<HTMLDivElement | null>;
  bodyHeight: number;
  /** The rows to draw, each with its distance from the top of the body. */
  visible: { index: number; top: number }[];
  rowsPerScreen: number;
  /** Scrolls until a row shows: just enough if it is close by, else to bring it a third of the way down. */
  reveal: (index: number) => void;
}

/** Scrolls `count` rows of one height below a sticky header that is one row high. */
export function useRowScroller(count: number): RowScroller {
  const ref = useRef<HTMLDivElement>(null);
  const stretchRef = useRef(1);
  const virtualizer = useVirtualizer({
    count,
    getScrollElement: () => ref.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 6,
    observeElementOffset: (instance, report) =>
      observeElementOffset(instance, (offset, scrolling) => report(offset * stretchRef.current, scrolling)),
  });

  const screen = Math.max((virtualizer.scrollRect?.height ?? 0) - ROW_HEIGHT, 0);
  const fullHeight = count * ROW_HEIGHT;
  const stretch = fullHeight > MAX_HEIGHT ? (fullHeight - screen) / (MAX_HEIGHT - screen) : 1;
  useLayoutEffect(() => {
    stretchRef.current = stretch;
  }, [stretch]);

  const reveal = useCallback(
    (index: number) => {
      const element = ref.current;
      if (!element) return;
      const height = element.clientHeight - ROW_HEIGHT;
      const rowTop = index * ROW_HEIGHT;
      const above = element.scrollTop * stretch - rowTop;
      const below = ROW_HEIGHT - height - above;
      if (Math.max(above, below) > 2 * ROW_HEIGHT) {
        element.scrollTop = (Math.round((rowTop - height / 3) / ROW_HEIGHT) * ROW_HEIGHT) / stretch;
      } else if (above > 0) element.scrollTop = rowTop / stretch;
      else if (below > 0) element.scrollTop += below / stretch;
    },
    [stretch],
  );

  const offset = virtualizer.scrollOffset ?? 0;
  const shift = offset - offset / stretch;
  return {
    ref,
    bodyHeight: Math.min(fullHeight, MAX_HEIGHT),
    visible: virtualizer.getVirtualItems().map(({ index, start }) => ({ index, top: start - shift })),
    rowsPerScreen: Math.max(Math.floor(screen / ROW_HEIGHT), 1),
    reveal,
  };
}
