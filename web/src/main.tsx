import "./styles/theme.css";
import "./styles/base.css";
import "./styles/components.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { options } from "preact";
import { createRoot } from "react-dom/client";
import { queryClient } from "./engine/queryClient";
import { App } from "./shell/App";

// Preact would run effects a frame after it draws, and a key or a drop in between would meet the old listeners.
options.requestAnimationFrame = (runEffects) => queueMicrotask(runEffects);

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queryClient}>
    <App />
  </QueryClientProvider>,
);
