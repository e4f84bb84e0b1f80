import type { VNode } from "preact";

interface Props {
  /** What each fill stands for. */
  legend: Partial<Record<"taken" | "free" | "wrong", string>>;
  rows: { key: string; drawing: VNode }[];
}

/** The final state, drawn once for each key. */
export function Picture({ legend, rows }: Props): VNode {
  return (
    <figure class="picture">
      <div class="drawings">
        {rows.map(({ key, drawing }) => (
          <div class="drawing">
            <bdi class="key">{key}</bdi>
            {drawing}
          </div>
        ))}
      </div>
      <figcaption class="legend">
        {Object.entries(legend).map(([fill, meaning]) => (
          <span>
            <i class={`swatch ${fill}`} /> {meaning}
          </span>
        ))}
      </figcaption>
    </figure>
  );
}
