import { skipToken, useQuery, type UseQueryResult } from "@tanstack/react-query";
import type { Answerer, Arguments, Reply, Request } from "./Resident";

/**
 * The cached reply to a request, such as `useAnswer(file, "layout", [])`. With `args` undefined, nothing is asked yet.
 * When the arguments change, the last reply of the same answerer stays until the new one comes.
 */
export function useAnswer<Class, R extends Request<Class>>(
  answerer: Answerer<Class>,
  request: R,
  args: Arguments<R, Class> | undefined,
): UseQueryResult<NonNullable<Reply<R, Class>> | (undefined extends Reply<R, Class> ? null : never)> {
  return useQuery({
    queryKey: [answerer.id, request, args],
    // The cache reserves undefined for "not yet", so a Rust `None` becomes null.
    queryFn: args ? async () => ((await answerer.ask(request, ...args)) ?? null) as never : skipToken,
    placeholderData: (previous, query) => (args && query?.queryKey[0] === answerer.id ? previous : undefined),
  });
}
