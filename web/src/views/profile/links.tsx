import type { CallParty } from "#core";
import { Name } from "../../components/Name";
import { linkTo, linkWith, selection, useRoute } from "../../router";

/** A link to a function's details. Among the functions it keeps the filter and the open detail. */
export function functionLink(address: string, part: string | undefined): string {
  const params = { part: "functions", ...selection({ address }) };
  return (part ?? "functions") === "functions" ? linkWith(params) : linkTo("profile", params);
}

/** The same for a function of a module that has yet to be chosen. */
export function functionLinkIn(address: string): string {
  return linkTo("profile", { part: "functions", file: null, ...selection({ address }) });
}

export function FunctionName({ name, address, module }: Pick<CallParty, "name"> & Partial<CallParty>) {
  const { part } = useRoute().params;
  if (!address) {
    return (
      <>
        <Name>{name}</Name>
        {module && (
          <span className="muted">
            {" "}
            in <Name>{module}</Name>
          </span>
        )}
      </>
    );
  }
  return (
    <a href={functionLink(address, part)}>
      <Name>{name}</Name>
    </a>
  );
}
