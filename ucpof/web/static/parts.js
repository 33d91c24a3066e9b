// Small pieces that several screens show.

import { useFetched } from "./server.js";
import { html, useLayoutEffect, useRef, useState } from "./vendor/preact.js";

export const NO_LABEL = "Fits no label";

/** @param {number} share Never rounded to all or none. */
export const percent = (share) => `${share > 0.99 && share < 1 ? 99 : Math.round(share * 100)}%`;
/** @param {number} share */
export const limit = (share) => `${+(share * 100).toFixed(2)}%`;
/** @param {number} value */
export const number = (value) => value.toLocaleString("en");
/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @template T @param {Set<T>} set @param {T} value */
export function toggled(set, value) {
  const copy = new Set(set);
  if (!copy.delete(value)) copy.add(value);
  return copy;
}

/** @param {Submitted} event @returns {Record<string, string>} */
export function fields(event) {
  event.preventDefault();
  return Object.fromEntries(
    [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)]),
  );
}

/** @param {{ labels: Labels }} props */
export const Chips = ({ labels }) =>
  labels.length
    ? labels.map((label) => html`<bdi class="chip">${label}</bdi>`)
    : html`<span class="chip none">${NO_LABEL}</span>`;

/** @param {{ share: number }} props */
export const Bar = ({ share }) =>
  html`<span class="bar"><span style=${{ width: `${share * 100}%` }} /></span>`;

/** @param {{ kind?: "warning" | "good" | "bad", children: unknown }} props */
export const Note = ({ kind, children }) =>
  html`<div class="note ${kind}" role=${kind === "bad" ? "alert" : null}>${children}</div>`;

/** @param {{ children: unknown }} props */
export const Loading = ({ children }) =>
  html`<p class="empty" role="status"><span class="spinner" />${children}</p>`;

/** A text in a list, whose end is fetched on request. @param {{ row: Row }} props */
export function RowText({ row }) {
  const [open, setOpen] = useState(false);
  const whole = /** @type {WholeText | null} */ (useFetched(open ? `texts/${row.key}` : null, []));
  return html`<div class="row-text">
    <p dir="auto" class=${whole && "whole"} tabindex=${whole ? 0 : null}>${whole?.original ?? row.text}</p>
    ${row.more && html`<button class="link" onClick=${() => setOpen(!open)}>${open ? "Show less" : "Show all"}</button>`}
  </div>`;
}

/** @param {{ title: unknown, onClose: () => void, wide?: boolean, children: unknown }} props */
export function Dialog({ title, onClose, wide, children }) {
  const own = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => {
    const opener = document.activeElement;
    own.current?.showModal();
    own.current?.querySelector("input")?.focus();
    return () => {
      own.current?.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return html`<dialog ref=${own} class=${wide && "wide"} aria-labelledby="dialog-title" onclose=${onClose}>
    <div class="heading">
      <h2 id="dialog-title">${title}</h2>
      <button class="quiet" onClick=${onClose}>Close</button>
    </div>
    ${children}
  </dialog>`;
}
