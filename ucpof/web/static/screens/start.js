// Start: choose a file, confirm its columns, and name the labels.

import { Loading, Note, count, fields, number, percent, toggled } from "../parts.js";
import { act, isRunning, startTask, tell, useResult } from "../server.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

const STEPS = ["File", "Columns", "Labels"];
const FORMATS = ["csv", "tsv", "xlsx", "jsonl", "json", "parquet", "mail", "lines"];
const MAX_FILE_MIB = 256;

/** @param {{ state: State, choosing: boolean }} props */
export function StartScreen({ state, choosing }) {
  const step = state.offered ? 1 : state.has_file && !choosing ? 2 : 0;
  const item = (/** @type {string} */ name, /** @type {number} */ at) =>
    html`<li aria-current=${at === step ? "step" : null}>${name}</li>`;
  return html`<div class="narrow">
    ${!state.work && html`<ol class="steps" aria-label="Steps">${STEPS.map(item)}</ol>`}
    <${[ChooseFile, Columns, NameLabels][step]} state=${state} />
  </div>`;
}

/** @param {{ state: State }} props */
function ChooseFile({ state }) {
  const [look, setLook] = useState("");

  /** @param {File | undefined} file */
  async function upload(file) {
    setLook("");
    if (!file) return;
    if (file.size > MAX_FILE_MIB * 2 ** 20) {
      return tell({
        text: `${file.name} is larger than the limit of ${MAX_FILE_MIB} MiB. Choose a random part of it.`,
        bad: true,
      });
    }
    setLook("busy");
    await act(`file?name=${encodeURIComponent(file.name)}`, file);
    setLook("");
  }

  return html`
    <h1>Choose the texts to label</h1>
    <p class="lead">An export with one text a row. It needs no labels.</p>
    <label
      class="drop ${look}"
      onDragOver=${() => setLook("over")}
      onDragLeave=${() => setLook("")}
      onDrop=${(/** @type {DragEvent} */ event) => upload(event.dataTransfer?.files[0])}
    >
      <input type="file" class="unseen" onChange=${(/** @type {Typed} */ event) => upload(event.currentTarget.files?.[0])} />
      <strong>${look === "busy" ? "Copying…" : "Drop a file here, or choose one"}</strong>
      <span>CSV, Excel, JSON, Parquet, a mailbox or lines of text, up to ${MAX_FILE_MIB} MiB</span>
    </label>
    ${
      state.work &&
      html`<p>
      Your labels stay, and the new file's random rows add to the sample.${" "}
      <a href="#/label">Go on with <bdi>${state.work.file.name}</bdi></a>
    </p>`
    }
  `;
}

/** @param {{ state: State }} props */
function Columns({ state }) {
  const found = useResult("read");
  const read = found?.name === state.offered ? found : null;
  const busy = isRunning() || read?.id !== state.results.read;
  const other = html`<button disabled=${isRunning()} onClick=${() => act("file/discard")}>Choose another file</button>`;
  if (!read && (isRunning() || state.task?.state === "done"))
    return html`<${Loading}>Reading <bdi>${state.offered}</bdi>…<//>`;
  if (!read) {
    return html`<h1><bdi>${state.offered}</bdi> was not read</h1>
      <div class="actions"><button class="primary" onClick=${() => startTask("read")}>Read it again</button>${other}</div>`;
  }
  const chosen = new Set(read.text_columns ?? read.options.text_columns);
  const columns = read.columns ?? [];

  /** @param {Submitted} event */
  function reread(event) {
    const { header, skip_rows, ...words } = fields(event);
    const given = Object.fromEntries(Object.entries(words).map(([name, value]) => [name, value || null]));
    startTask("read", { ...given, header: header ? header === "yes" : null, skip_rows: Number(skip_rows) });
  }

  async function confirm() {
    if (await act("file/confirm")) location.hash = "#/label";
  }

  const heading = (/** @type {string} */ column) =>
    html`<th class=${chosen.has(column) ? "chosen" : ""}>
      <label>
        <input
          type="checkbox"
          checked=${chosen.has(column)}
          aria-disabled=${busy}
          onChange=${() => busy || startTask("read", { ...read.options, text_columns: [...toggled(chosen, column)] })}
        />
        <bdi>${column}</bdi>
      </label>
    </th>`;
  const cell = (/** @type {string} */ text, /** @type {number} */ at) =>
    html`<td dir="auto" class=${chosen.has(columns[at] ?? "") ? "chosen" : ""}>${text}</td>`;
  const field = (/** @type {"sheet" | "separator" | "encoding"} */ name, /** @type {string} */ title) =>
    html`<label>${title}<input name=${name} defaultValue=${read.options[name] ?? ""} placeholder="Find out" /></label>`;
  return html`
    <h1>${columns.length ? "Which column holds the text?" : "The file cannot be read"}</h1>
    <p class="lead">
      <bdi>${read.name}</bdi>${read.rows ? ` has ${count(read.rows, "text")}, ${number(read.texts ?? 0)} of them different.` : "."}
      ${columns.length > 1 && " Tick several columns to join them, such as a subject and a body."}
    </p>
    ${read.problem && html`<${Note} kind="bad"><p>${read.problem}</p><//>`}
    ${
      columns.length > 0 &&
      html`<div class="card scroll" tabindex="0" role="group" aria-label="The first rows">
      <table class="preview">
        <thead><tr>${columns.map(heading)}</tr></thead>
        <tbody>${read.cells?.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody>
      </table>
    </div>`
    }
    ${read.notices.filter((notice) => !notice.startsWith("Read ")).map((notice) => html`<p class="muted">${notice}</p>`)}
    <details open=${read.problem ? true : undefined}>
      <summary>Read it differently</summary>
      <form class="options" onSubmit=${reread}>
        <label>
          Format
          <select name="format">
            <option value="">Find out</option>
            ${FORMATS.map((format) => html`<option>${format}</option>`)}
          </select>
        </label>
        <label>
          First row
          <select name="header">
            <option value="">Find out</option>
            <option value="yes">Names the columns</option>
            <option value="no">Is a text</option>
          </select>
        </label>
        ${field("sheet", "Sheet")} ${field("separator", "Separator")} ${field("encoding", "Encoding")}
        <label>Rows to skip<input name="skip_rows" type="number" min="0" defaultValue=${read.options.skip_rows} /></label>
        <button disabled=${busy}>Read again</button>
      </form>
    </details>
    <div class="actions">
      <button class="primary" disabled=${busy || !read.rows} onClick=${confirm}>Continue</button>
      ${other}
    </div>
  `;
}

/** @typedef {{ id: number, label: string, description: string, share?: number, typical?: string[] }} Draft */

let drafted = 0;
const blank = () => ({ id: Date.now() + ++drafted, label: "", description: "" });

/** @param {{ state: State }} props */
function NameLabels({ state }) {
  const slot = `labels ${state.id}`;
  const [own, setOwn] = useState(
    () =>
      /** @type {{ rows: Draft[], proposal: string, several: boolean }} */ (
        JSON.parse(sessionStorage.getItem(slot) ?? "null") ?? {
          rows: [blank()],
          proposal: "",
          several: false,
        }
      ),
  );
  const proposed = useResult("discover");
  const list = useRef(/** @type {HTMLElement | null} */ (null));
  const filled = own.rows.filter((row) => row.label.trim());

  /** There is always an empty row at the end. @param {Draft[]} rows @param {Partial<typeof own>} [changes] */
  const setRows = (rows, changes) =>
    setOwn({ ...own, ...changes, rows: rows.at(-1)?.label === "" ? rows : [...rows, blank()] });
  useLayoutEffect(() => sessionStorage.setItem(slot, JSON.stringify(own)), [own]);
  useLayoutEffect(() => list.current?.querySelector("input")?.focus(), []);
  useEffect(() => {
    if (!proposed || proposed.id === own.proposal) return;
    const rows = proposed.topics.map(({ name, description, share, typical_texts }) => {
      return { ...blank(), label: name, description, share, typical: typical_texts };
    });
    setRows([...filled.filter((row) => !row.typical), ...rows], { proposal: proposed.id });
  }, [proposed]);

  /** @param {Draft} row @param {number} at */
  function item(row, at) {
    const edit = (/** @type {Partial<Draft>} */ changes) =>
      setRows(own.rows.map((each) => (each === row ? { ...row, ...changes } : each)));
    const onEnter = (/** @type {KeyboardEvent} */ event) =>
      event.key === "Enter" && list.current?.children[at + 1]?.querySelector("input")?.focus();

    /** A list from a spreadsheet has a label a line, and perhaps a description. @param {ClipboardEvent} event */
    function paste(event) {
      const lines = (event.clipboardData?.getData("text") ?? "").split(/\r?\n/).filter((line) => line.trim());
      if (lines.length < 2) return;
      event.preventDefault();
      const rows = lines
        .map((line) => line.split("\t"))
        .map(([label = "", description = ""]) => ({ ...blank(), label, description }));
      setRows([...filled, ...rows]);
    }

    return html`<li key=${row.id}>
      <input
        aria-label="Label ${at + 1}"
        placeholder="Label"
        dir="auto"
        value=${row.label}
        onInput=${(/** @type {Typed} */ event) => edit({ label: event.currentTarget.value })}
        onKeyDown=${onEnter}
        onPaste=${paste}
      />
      <input
        aria-label="Description ${at + 1}"
        placeholder="What it is about (optional)"
        dir="auto"
        value=${row.description}
        onInput=${(/** @type {Typed} */ event) => edit({ description: event.currentTarget.value })}
        onKeyDown=${onEnter}
      />
      <button
        class="quiet"
        aria-label="Remove label ${at + 1}"
        disabled=${at === own.rows.length - 1}
        onClick=${() => setRows(own.rows.filter((each) => each !== row))}
      >
        Remove
      </button>
      ${
        row.typical &&
        html`<p class="muted">${percent(row.share ?? 0)} of the texts, such as ${row.typical.map((text) => html`<q dir="auto">${text}</q> `)}</p>`
      }
    </li>`;
  }

  async function start() {
    const labels = filled.map(({ label, description }) => ({ label, description }));
    if (await act("start", { labels, multi_label: own.several })) sessionStorage.removeItem(slot);
  }

  return html`
    <h1>What are the labels?</h1>
    <p class="lead">Type or paste at least two, or let ucpof propose some. You can change them at any time. <a href="#/file">Choose another file</a></p>
    <form class="actions" onSubmit=${(/** @type {Submitted} */ event) => startTask("discover", { count: Number(fields(event).count) || null })}>
      <button disabled=${isRunning()}>Propose labels</button>
      <label class="inline">How many <input name="count" type="number" min="2" placeholder="any" /></label>
      ${
        own.rows.some((row) => row.typical) &&
        html`<button type="button" class="quiet" onClick=${() => setRows(filled.filter((row) => !row.typical))}>Remove the proposed ones</button>`
      }
    </form>
    <ul class="card drafts" ref=${list}>${own.rows.map(item)}</ul>
    <div class="actions pinned">
      <button class="primary" disabled=${filled.length < 2} onClick=${start}>Start labelling</button>
      <label class="inline">
        <input type="checkbox" checked=${own.several} onChange=${() => setOwn({ ...own, several: !own.several })} />
        <span>A text can have several labels <span class="muted">(this cannot be changed later)</span></span>
      </label>
    </div>
  `;
}
