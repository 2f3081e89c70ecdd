import { useEffect, useEffectEvent, useRef, useState } from "react";
import { flushSync } from "react-dom";

const LARGEST_ZOOM = 8192;

/** Vertical zoom for a scrolling element whose content is `zoom` times its height. Ctrl and the wheel, or a pinch, zoom it. */
export function useZoom() {
  const ref = useRef<HTMLDivElement>(null);
  const [zoom, setZoom] = useState(1);
  const [scrolled, setScrolled] = useState(0);

  /** Keeps the point `anchor` pixels from the top where it is. */
  function zoomBy(factor: number, anchor?: number): void {
    const element = ref.current;
    if (!element) return;
    const fixed = anchor ?? element.clientHeight / 2;
    const next = Math.min(Math.max(zoom * factor, 1), LARGEST_ZOOM);
    const top = ((element.scrollTop + fixed) * next) / zoom - fixed;
    flushSync(() => setZoom(next));
    element.scrollTop = top;
    setScrolled(element.scrollTop);
  }

  const onWheel = useEffectEvent((event: WheelEvent) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const step = Math.min(Math.max(-event.deltaY / 100, -0.5), 0.5);
    zoomBy(2 ** step, event.clientY - (ref.current?.getBoundingClientRect().top ?? 0));
  });
  useEffect(() => {
    // React's own wheel listener is passive, and could not keep the browser from zooming the page.
    const listening = new AbortController();
    ref.current?.addEventListener("wheel", (event) => onWheel(event), { passive: false, signal: listening.signal });
    return () => listening.abort();
  }, []);

  return { ref, zoom, scrolled, zoomBy, onScroll: () => setScrolled(ref.current?.scrollTop ?? 0) };
}
