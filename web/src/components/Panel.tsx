import type { ReactNode } from "react";

interface Props {
  title: ReactNode;
  /** Controls, shown beside the title. */
  tools?: ReactNode;
  className?: string;
  children: ReactNode;
}

/** A titled box. With the class "grow" it takes the free height, which a table inside it needs. */
export function Panel({ title, tools, className = "", children }: Props) {
  return (
    <section className={`panel ${className}`}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}
