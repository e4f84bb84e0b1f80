import { useEffect, useRef, useState } from "preact/hooks";

import { type Draft, type Field, fromQuery, toQuery } from "./settings.ts";

/** Goes to other settings. All that is `typed` into one field at a stretch is one step back. */
export type Navigate = (draft: Draft, typed?: Field) => void;

/** The settings, kept in the URL and its history. `onReturn` hears of Back and Forward. */
export function useAddress(onReturn: (draft: Draft) => void): [Draft, Navigate] {
  const [draft, setDraft] = useState(() => fromQuery(location.search));
  const last = useRef<{ query: string; typed?: Field | undefined }>({ query: toQuery(draft) });

  useEffect(() => {
    addEventListener("popstate", () => {
      const found = fromQuery(location.search);
      // A link within the page changes no setting.
      if (toQuery(found) !== last.current.query) onReturn(found);
      last.current = { query: toQuery(found) };
      setDraft(found);
    });
  }, []);

  function navigate(next: Draft, typed?: Field): void {
    const query = toQuery(next);
    const isSameStep = typed ? typed === last.current.typed : query === last.current.query;
    history[isSameStep && !location.hash ? "replaceState" : "pushState"](null, "", query);
    last.current = { query, typed };
    setDraft(next);
  }

  return [draft, navigate];
}
