// Chooses a text's labels by digit, by typing or by mouse.

import { Bar, Dialog, NO_LABEL, percent, toggled } from "./parts.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "./vendor/preact.js";

/** @typedef {{ label: string | null, digit?: number, isNew?: boolean }} Option A null label is "fits no label". */

const DIGITS = 9;
const LIKELIEST = 6;
const MATCHES = 8;

/** @param {string} words */
const plain = (words) =>
  words
    .normalize("NFC")
    .toLowerCase()
    .replace(/[_\s]+/g, " ")
    .trim();

/**
 * A few labels always keep their digits. Of many, the likeliest get them, or without a guess the most used.
 * @param {LabelInfo[]} labels @param {Guess | null | undefined} guess
 */
function shortlist(labels, guess) {
  if (labels.length <= DIGITS) return labels.map((each) => each.label);
  if (guess) return guess.likeliest.slice(0, LIKELIEST).map(([label]) => label);
  const used = [...labels].sort((a, b) => b.examples - a.examples).slice(0, DIGITS);
  return labels.filter((each) => used.includes(each)).map((each) => each.label);
}

/** @param {LabelInfo[]} labels @param {string} typed @returns {Option[]} */
function matches(labels, typed) {
  const query = plain(typed);
  const has = (/** @type {string} */ words) => query.split(" ").every((word) => plain(words).includes(word));
  const rank = (/** @type {LabelInfo} */ { label, group, description }) =>
    [
      plain(label) === query,
      plain(label).startsWith(query),
      has(label),
      has(`${label} ${group} ${description}`),
    ].indexOf(true);
  const found = labels
    .map((each) => ({ label: each.label, rank: rank(each) }))
    .filter((each) => each.rank >= 0)
    .sort((a, b) => a.rank - b.rank);
  const none = query.length > 3 && plain(NO_LABEL).includes(query) ? [{ label: null }] : [];
  const taken = !query || found[0]?.rank === 0 || query === plain(NO_LABEL);
  return [...found.slice(0, MATCHES), ...none, ...(taken ? [] : [{ label: typed.trim(), isNew: true }])];
}

/**
 * Enter takes the `chosen` labels. It starts afresh when `id` changes. `onKey` gets the keys that it has no use
 * for, and where there is one, the whole page's keys come here.
 * @param {{
 *   id: unknown, work: Work, guess?: Guess | null, chosen?: Labels | null,
 *   onPick: (labels: Labels, isNew: boolean) => void, onKey?: (event: KeyboardEvent) => void,
 * }} props
 */
export function Picker({ id, work, guess, chosen, onPick, onKey }) {
  const several = work.multi_label;
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const first = useMemo(() => {
    const listed = [...new Set([...shortlist(work.labels, guess), ...(chosen ?? [])])];
    return {
      listed,
      query: "",
      at: /** @type {number | null} */ (null),
      ticked: new Set(several ? chosen : []),
    };
  }, [id]);
  const [edited, setEdited] = useState({ from: first, now: first });
  const own = edited.from === first ? edited.now : first;
  const set = (/** @type {Partial<typeof first>} */ changes) =>
    setEdited({ from: first, now: { ...own, ...changes } });

  const byDigit = own.listed.map((label, at) => ({ label, digit: at < DIGITS ? at + 1 : undefined }));
  const typing = own.query !== "";
  /** @type {Option[]} */
  const options = typing
    ? matches(work.labels, own.query.replace(/^\//, ""))
    : [...byDigit, { label: null, digit: 0 }];
  const preferred = chosen?.length ? !several && chosen[0] : chosen && !own.ticked.size && null;
  const usual = chosen ? options.findIndex((option) => option.label === preferred) : -1;
  const at = own.at ?? (typing ? 0 : usual);
  const chances = new Map(guess?.likeliest);
  const infos = new Map(work.labels.map((each) => [each.label, each]));

  const pick = (/** @type {Labels} */ labels) =>
    onPick(
      labels,
      labels.some((label) => !infos.has(label)),
    );

  /** @param {Option | undefined} option */
  function choose(option) {
    if (!option) return;
    const { label } = option;
    if (label === null) pick([]);
    else if (!several) pick([label]);
    else
      set({
        query: "",
        at: null,
        ticked: toggled(own.ticked, label),
        listed: [...new Set([...own.listed, label])],
      });
  }

  /** @param {number | null} digit null for Enter */
  function confirm(digit) {
    if (digit !== null) choose(options.find((option) => option.digit === digit));
    else if (at >= 0) choose(options[at]);
    else if (own.ticked.size) pick([...own.ticked]);
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    const { key } = event;
    const bare = !(event.ctrlKey || event.metaKey || event.altKey);
    const digit = bare && !typing && /^\d$/.test(key) ? Number(key) : null;
    if (event.isComposing) return;
    if (key === "ArrowDown" || key === "ArrowUp") {
      set({ at: (key === "ArrowDown" ? at + 1 : Math.max(at, 0) + options.length - 1) % options.length });
    } else if (key === "Escape" && typing) set({ query: "", at: null });
    else if (key !== "Enter" && digit === null) return typing ? undefined : onKey?.(event);
    else if (!event.repeat) confirm(digit); // A key that is held down must not label texts that nobody has read.
    event.preventDefault();
  }

  useLayoutEffect(() => input.current?.focus({ preventScroll: true }), [id]);
  useLayoutEffect(() => {
    const stray = (/** @type {KeyboardEvent} */ event) => {
      const elsewhere =
        event.target instanceof Element && event.target.closest("a, button, input, select, summary");
      const copying = (event.ctrlKey || event.metaKey) && event.key !== "z";
      if (!onKey || elsewhere || copying || !/^(.|Enter|ArrowLeft|ArrowRight)$/u.test(event.key)) return;
      input.current?.focus({ preventScroll: true });
      press(event);
    };
    document.addEventListener("keydown", stray);
    return () => document.removeEventListener("keydown", stray);
  });

  /** @param {Option} option @param {number} place */
  function item(option, place) {
    const { label, digit, isNew } = option;
    const [info, chance] =
      label === null ? [undefined, guess?.no_label ?? undefined] : [infos.get(label), chances.get(label)];
    const ticked = label !== null && own.ticked.has(label);
    return html`<li
      role="option"
      id="option-${place}"
      class=${place === at ? "active" : ""}
      aria-selected=${several ? ticked : place === at}
      onMouseDown=${(/** @type {Event} */ event) => event.preventDefault()}
      onClick=${() => choose(option)}
    >
      ${digit !== undefined && html`<kbd>${digit}</kbd>`}
      ${several && label !== null && html`<span class="tick ${ticked && "on"}" />`}
      <span class="name">
        ${isNew ? html`<span>Make the label “<bdi>${label}</bdi>”</span>` : html`<bdi>${label ?? NO_LABEL}</bdi>`}
        ${info?.description && html`<small dir="auto">${info.description}</small>`}
      </span>
      ${place === at && html`<kbd aria-hidden="true">Enter</kbd>`}
      ${chance !== undefined && html`<span class="chance"><${Bar} share=${chance} />${percent(chance)}</span>`}
    </li>`;
  }

  return html`<div class="picker">
    <input
      ref=${input}
      role="combobox"
      aria-label="Find or make a label"
      aria-expanded="true"
      aria-autocomplete="list"
      aria-controls="options"
      aria-activedescendant=${options[at] ? `option-${at}` : null}
      placeholder=${work.labels.length > DIGITS ? `Type to find any of ${work.labels.length} labels, or to make one` : "Type to find a label, or to make one"}
      autocomplete="off"
      dir="auto"
      maxlength="1000"
      value=${own.query}
      onInput=${(/** @type {Typed} */ event) => set({ query: event.currentTarget.value, at: null })}
      onKeyDown=${press}
    />
    <ul id="options" role="listbox" aria-label="Labels" aria-multiselectable=${several}>${options.map(item)}</ul>
    ${
      several &&
      html`<button class="primary" disabled=${!own.ticked.size} onClick=${() => pick([...own.ticked])}>
      Save the ticked labels <kbd>Enter</kbd>
    </button>`
    }
  </div>`;
}

/**
 * @param {{
 *   title: string, work: Work, chosen?: Labels | null,
 *   onPick: (labels: Labels, isNew: boolean) => void, onClose: () => void,
 * }} props
 */
export const PickerDialog = ({ title, work, chosen, onPick, onClose }) =>
  html`<${Dialog} title=${title} onClose=${onClose}>
    <${Picker}
      id="dialog"
      work=${work}
      chosen=${chosen}
      onPick=${(/** @type {Labels} */ labels, /** @type {boolean} */ isNew) => (onClose(), onPick(labels, isNew))}
    />
  <//>`;
