import { QueryClient } from "@tanstack/react-query";

// Answers come from a worker, not a network: they never go stale by themselves, and they come offline too.
export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      networkMode: "always",
      staleTime: Infinity,
      gcTime: 30_000,
      retry: false,
      refetchOnWindowFocus: false,
    },
    mutations: { networkMode: "always" },
  },
});
