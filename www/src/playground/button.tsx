import type { ComponentProps, VNode } from "preact";

type Props = ComponentProps<"button"> & { onPress(): void };

/** A double click presses it once, even if the first click's work is done before the second. */
export function Button({ onPress, ...rest }: Props): VNode {
  return <button type="button" {...rest} onClick={({ detail }) => detail <= 1 && onPress()} />;
}
