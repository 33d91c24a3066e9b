// Search: find texts by their words or by likeness, and label many at once.

import { save } from "../outbox.js";
import { Chips, Loading, Note, RowText, count, number, toggled } from "../parts.js";
import { PickerDialog } from "../picker.js";
import { call, cause, refresh, tell } from "../server.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

/** @typedef {{ query: string, by: string, like: string | null, label: string | null, unlabelled: boolean }} Search */

/** @type {Search} */
const EVERYTHING = { query: "", by: "words", like: null, label: null, unlabelled: false };
let last = EVERYTHING;

/** Opens the screen on a label's examples. @param {string} label */
export function showExamples(label) {
  last = { ...EVERYTHING, label };
  location.hash = "#/search";
}

/**
 * Saves examples, and offers to undo that. `then` gets the labels that they have after either.
 * @param {Row[]} rows @param {(row: Row) => Labels} labelsOf @param {boolean} isNew
 * @param {(labels: Record<string, Labels | null>) => void} then
 */
export async function relabel(rows, labelsOf, isNew, then) {
  /** @param {(row: Row) => Labels | null} of */
  async function write(of) {
    const labels = Object.fromEntries(rows.map((row) => [row.key, of(row)]));
    const saved = await save("examples", { labels, new: isNew });
    if (saved) then(labels);
    refresh();
    return saved;
  }
  if (await write(labelsOf))
    tell({ text: `Labelled ${count(rows.length, "text")}.`, undo: () => write((row) => row.labels) });
}

/** @param {{ work: Work }} props */
export function SearchScreen({ work }) {
  const [search, setSearch] = useState(last);
  const [typed, setTyped] = useState(last.query);
  const [found, setFound] = useState(/** @type {Found | string | null} */ (null));
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const change = (/** @type {Partial<Search>} */ changes) =>
    setSearch({ ...search, query: typed, like: null, ...changes });

  useLayoutEffect(() => input.current?.focus(), []);
  useEffect(() => {
    last = search;
    setFound(null);
    call("search", search)
      .catch(cause)
      .then((reply) => last === search && setFound(reply));
  }, [search]);

  const way = (/** @type {string} */ by) =>
    html`<button type="button" aria-pressed=${search.by === by} onClick=${() => change({ by })}>By ${by}</button>`;
  const scopes = /** @type {[string, Partial<Search>][]} */ ([
    ["All texts", { label: null, unlabelled: false }],
    ["Without a label yet", { label: null, unlabelled: true }],
    ["Marked as fitting no label", { label: "", unlabelled: false }],
    ...work.labels.map(({ label }) => [`Examples of ${label}`, { label, unlabelled: false }]),
  ]);
  const scope = scopes.findIndex(
    ([, each]) => each.label === search.label && each.unlabelled === search.unlabelled,
  );
  return html`
    <h1 class="unseen">Search</h1>
    <form class="search" role="search" onSubmit=${(/** @type {Event} */ event) => (event.preventDefault(), change({}))}>
      <input
        ref=${input}
        type="search"
        aria-label="Search"
        dir="auto"
        maxlength="2000"
        placeholder=${search.by === "words" ? 'Words, or "a phrase"' : "Describe what you look for"}
        value=${typed}
        onInput=${(/** @type {Typed} */ event) => setTyped(event.currentTarget.value)}
      />
      <button class="primary">Search</button>
      <div class="segments" role="group" aria-label="How to search">${way("words")}${way("likeness")}</div>
      <select aria-label="Where to search" onChange=${(/** @type {Typed} */ event) => change(scopes[+event.currentTarget.value]?.[1] ?? {})}>
        ${scopes.map(([name], at) => html`<option value=${at} selected=${at === scope}>${name}</option>`)}
      </select>
    </form>
    ${found === null && html`<${Loading}>Searching…<//>`}
    ${typeof found === "string" && html`<${Note} kind="bad"><p>${found}</p><//>`}
    ${
      found &&
      typeof found === "object" &&
      html`<${ResultList}
      work=${work}
      found=${found}
      onLike=${(/** @type {Row} */ row) => (setTyped(row.text), change({ query: row.text, like: row.key, by: "likeness", label: null }))}
    />`
    }
  `;
}

/** @param {{ work: Work, found: Found, onLike: (row: Row) => void }} props */
function ResultList({ work, found, onLike }) {
  const [rows, setRows] = useState(found.rows);
  const [ticked, setTicked] = useState(/** @type {Set<string>} */ (new Set()));
  const [asking, setAsking] = useState(/** @type {Row | "ticked" | null} */ (null));
  const lastTicked = useRef(0);
  const all = ticked.size === rows.length;
  if (!rows.length) {
    return html`<p class="empty">No text was found. Try fewer words, or search by likeness. The random rows that measure the classifier are never listed.</p>`;
  }

  /** In bulk, a text with several labels keeps those that it has. @param {Labels} labels @param {boolean} isNew */
  function label(labels, isNew) {
    const bulk = asking === "ticked";
    const adds = bulk && work.multi_label && labels.length > 0;
    const some = rows.filter((row) => (bulk ? ticked.has(row.key) : row === asking));
    relabel(
      some,
      (row) => [...new Set([...((adds && row.labels) || []), ...labels])],
      isNew,
      (now) =>
        setRows((old) => old.map((row) => (row.key in now ? { ...row, labels: now[row.key] ?? null } : row))),
    );
    if (bulk) setTicked(new Set());
  }

  /** With Shift, all from the last one. @param {MouseEvent} event @param {Row} row @param {number} at */
  function tick(event, row, at) {
    const between = rows.slice(Math.min(at, lastTicked.current), Math.max(at, lastTicked.current) + 1);
    setTicked(
      event.shiftKey ? new Set([...ticked, ...between.map((each) => each.key)]) : toggled(ticked, row.key),
    );
    lastTicked.current = at;
  }

  const item = (/** @type {Row} */ row, /** @type {number} */ at) =>
    html`<li key=${row.key} class=${ticked.has(row.key) ? "ticked" : ""}>
      <input type="checkbox" aria-label=${row.text.slice(0, 80)} checked=${ticked.has(row.key)} onClick=${(/** @type {MouseEvent} */ event) => tick(event, row, at)} />
      <${RowText} row=${row} />
      <div class="row-actions">
        ${row.copies > 1 && html`<span class="muted small">${number(row.copies)} rows</span>`}
        <button class="quiet" title="Choose its label" onClick=${() => setAsking(row)}>
          ${row.labels ? html`<${Chips} labels=${row.labels} />` : "Label"}
        </button>
        <button class="quiet" onClick=${() => onLike(row)}>Similar</button>
      </div>
    </li>`;
  const summary = found.by_likeness
    ? `The ${number(rows.length)} nearest of ${count(found.total, "text")}${found.total < found.among ? " that were compared" : ""}`
    : `${rows.length < found.total ? `The first ${number(rows.length)} of ` : ""}${count(found.total, "text")}`;
  return html`<section class="card flush" aria-label="Results">
    <div class="toolbar">
      <input type="checkbox" aria-label="Tick all" checked=${all} onChange=${() => setTicked(new Set(all ? [] : rows.map((row) => row.key)))} />
      <span class="muted" role="status">${summary}. Random rows are left out.</span>
      <button class="primary" disabled=${!ticked.size} onClick=${() => setAsking("ticked")}>
        Label ${ticked.size ? count(ticked.size, "text") : "the ticked texts"}
      </button>
    </div>
    <ul class="rows">${rows.map(item)}</ul>
    ${
      asking &&
      html`<${PickerDialog}
      title=${asking === "ticked" ? `Label ${count(ticked.size, "text")}` : "Label this text"}
      work=${work}
      chosen=${asking === "ticked" ? null : asking.labels}
      onPick=${label}
      onClose=${() => setAsking(null)}
    />`
    }
  </section>`;
}
