import { skipToken, useQuery, type UseQueryResult } from "@tanstack/react-query";
import type { Arguments, OpenFile, Reply, Request } from "./OpenFile";

/**
 * The cached reply to a request, such as `useAnswer(file, "layout", [])`. With `args` undefined, nothing is asked yet.
 * When the arguments change, the last reply about the same file stays until the new one comes.
 */
export function useAnswer<R extends Request>(
  file: OpenFile,
  request: R,
  args: Arguments<R> | undefined,
): UseQueryResult<NonNullable<Reply<R>> | (undefined extends Reply<R> ? null : never)> {
  return useQuery({
    queryKey: [file.id, request, args],
    // The cache reserves undefined for "not yet", so a Rust `None` becomes null.
    queryFn: args ? async () => ((await file.ask(request, ...args)) ?? null) as never : skipToken,
    placeholderData: (previous, query) => (args && query?.queryKey[0] === file.id ? previous : undefined),
  });
}
