import { Name } from "../../components/Name";
import { linkTo, linkWith, selection, useRoute } from "../../router";

/** A link to a function's details. Among the functions it keeps the filter and the open detail. */
export function functionLink(address: string, part: string | undefined): string {
  const params = { part: "functions", ...selection({ address }) };
  return (part ?? "functions") === "functions" ? linkWith(params) : linkTo("profile", params);
}

export function FunctionName({ name, address }: { name: string; address?: string | null }) {
  const { part } = useRoute().params;
  if (!address) return <Name>{name}</Name>;
  return (
    <a href={functionLink(address, part)}>
      <Name>{name}</Name>
    </a>
  );
}

/** The route's parameter `name` if it is one of `options`, or else the first of them. */
export function useOption<Value extends string>(name: string, options: Record<Value, string>): Value {
  const value = useRoute().params[name] ?? "";
  return (Object.hasOwn(options, value) ? value : Object.keys(options)[0]) as Value;
}
