// Fix: correct examples in place, change the labels, and go back to an earlier version.

import { save } from "../outbox.js";
import { Bar, Chips, Loading, Note, RowText, count, number, percent } from "../parts.js";
import { PickerDialog } from "../picker.js";
import { act, isRunning, startTask, store, tell, useFetched } from "../server.js";
import { html, useState } from "../vendor/preact.js";
import { LabelList } from "./label-list.js";
import { relabel, showExamples } from "./search.js";

/** @typedef {{ work: Work, fixes: Fixes, reload: () => void }} Props */

const PARTS = { examples: "Examples", labels: "Labels", history: "History" };
// A dispute this sure looks like a wrong label, and not like a hard text.
const SUSPECT = 0.6;
const SHOWN = 8;

/** @param {{ work: Work, part?: string }} props */
export function FixScreen({ work, part = "examples" }) {
  const [edits, setEdits] = useState(0);
  const task = store.state?.task;
  const inputs = [part, edits, task?.id, task?.state, work.classifier?.fingerprint];
  const fixes = /** @type {Fixes | null} */ (useFetched(part === "labels" ? null : "fixes", inputs));
  const link = (/** @type {[string, string]} */ [name, title]) =>
    html`<a href="#/fix/${name}" aria-current=${name === part ? "page" : null}>${title}</a>`;
  return html`
    <div class="heading">
      <h1>Fix</h1>
      <nav class="segments" aria-label="What to fix">${Object.entries(PARTS).map(link)}</nav>
    </div>
    ${
      part === "labels"
        ? html`<${LabelList} work=${work} />`
        : fixes
          ? html`<${part === "history" ? Versions : Examples} work=${work} fixes=${fixes} reload=${() => setEdits((n) => n + 1)} />`
          : html`<${Loading}>Loading…<//>`
    }
  `;
}

/** @param {Props} props */
function Examples(props) {
  const { check, model_labels, model_labelled } = props.fixes;
  return html`
    <section class="card">
      <div class="heading">
        <div>
          <h2>Examples that look mislabelled</h2>
          <p class="muted">Each example is answered by a classifier that never saw it. Random rows stay out of this.</p>
        </div>
        <button class=${check ? "" : "primary"} disabled=${isRunning() || !props.work.examples} onClick=${() => startTask("check")}>
          ${check ? "Check again" : "Check the examples"}
        </button>
      </div>
      ${
        check &&
        html`<${Corrections}
        ...${props}
        rows=${check.disputes.filter((each) => each.confidence >= SUSPECT)}
        empty=${`None of the ${number(check.checked)} examples that were checked looks mislabelled.`}
      />`
      }
      ${!props.work.examples && html`<p class="empty">There are no examples yet. <a href="#/label">Label some first.</a></p>`}
    </section>
    ${
      model_labelled > 0 &&
      html`<section class="card">
      <h2>A language model's labels to confirm</h2>
      <p class="muted">It has labelled or written ${count(model_labelled, "text")}. One that you confirm becomes your own example.</p>
      <${Corrections} ...${props} rows=${model_labels} />
    </section>`
    }
    ${check && html`<${Confusions} ...${props} check=${check} /><${Weakest} check=${check} />`}
  `;
}

/** A row goes once it is settled, so the keyboard moves on to the next. @param {Clicked} event */
function passFocus({ currentTarget }) {
  const row = currentTarget.closest("li");
  (row?.nextElementSibling ?? row?.previousElementSibling)
    ?.querySelector(/** @type {"button"} */ (".row-actions button"))
    ?.focus();
}

/** Texts with another `answer` than their label, or with none. @param {Props & { rows: Dispute[], empty?: string }} props */
function Corrections({ work, reload, rows, empty }) {
  const [asking, setAsking] = useState(/** @type {Dispute | null} */ (null));
  const [most, setMost] = useState(SHOWN);

  /** @param {Dispute} row @param {boolean} on */
  async function keep(row, on) {
    if (await save("marks", { mark: "kept", keys: [row.key], on })) reload();
    if (on) tell({ text: "Kept its label.", undo: () => keep(row, false) });
  }

  const item = (/** @type {Dispute} */ row) =>
    html`<li key=${row.key}>
      <div class="grow">
        <${RowText} row=${row} />
        <p class="muted small">
          ${row.labels ? html`Labelled <${Chips} labels=${row.labels} />, but reads like ` : "The model says "}
          <${Chips} labels=${row.answer} />${row.labels && ` (${percent(row.confidence)})`}
        </p>
      </div>
      <div class="row-actions">
        <button onClick=${(/** @type {Clicked} */ event) => (passFocus(event), relabel([row], () => row.answer, false, reload))}>
          ${row.labels ? "Change it" : "Confirm"}
        </button>
        ${row.labels && html`<button onClick=${(/** @type {Clicked} */ event) => (passFocus(event), keep(row, true))}>Keep mine</button>`}
        <button class="quiet" onClick=${() => setAsking(row)}>Another label</button>
      </div>
    </li>`;
  return html`
    ${rows.length ? html`<ul class="rows">${rows.slice(0, most).map(item)}</ul>` : html`<p class="empty">${empty}</p>`}
    ${rows.length > most && html`<button class="link" onClick=${() => setMost(most + 2 * SHOWN)}>Show more</button>`}
    ${
      asking &&
      html`<${PickerDialog}
      title="Label this text"
      work=${work}
      chosen=${asking.labels ?? asking.answer}
      onPick=${(/** @type {Labels} */ labels, /** @type {boolean} */ isNew) => relabel([asking], () => labels, isNew, reload)}
      onClose=${() => setAsking(null)}
    />`
    }
  `;
}

/** @param {Props & { check: NonNullable<Fixes["check"]> }} props */
function Confusions(props) {
  const { check } = props;
  const pairs = /** @type {Map<string, Dispute[]>} */ (new Map());
  for (const row of check.disputes) {
    const key = JSON.stringify([row.was, row.answer]);
    pairs.set(key, [...(pairs.get(key) ?? []), row]);
  }
  const largest = [...pairs].sort(([, a], [, b]) => b.length - a.length).slice(0, SHOWN);
  const item = (/** @type {[string, Dispute[]]} */ [key, rows]) =>
    html`<details key=${key}>
      <summary><${Chips} labels=${rows[0]?.was} /> taken for <${Chips} labels=${rows[0]?.answer} /> <span class="muted">${count(rows.length, "text")}</span></summary>
      <${Corrections} ...${props} rows=${rows} />
    </details>`;
  return html`<section class="card">
    <h2>Confusions</h2>
    ${check.merges.map(
      (labels) =>
        html`<${Note}><p><${Chips} labels=${labels} /> are confused so often that they may be one. <a href="#/fix/labels">Merge them</a></p><//>`,
    )}
    ${largest.length ? largest.map(item) : html`<p class="empty">No label is taken for another.</p>`}
  </section>`;
}

/** @param {{ check: NonNullable<Fixes["check"]> }} props */
function Weakest({ check }) {
  const labels = check.labels.filter((each) => each.texts && each.f1 < 1).slice(0, SHOWN);
  const share = (/** @type {number | null} */ value) =>
    value === null ? "–" : html`<span class="chance"><${Bar} share=${value} />${percent(value)}</span>`;
  const item = (/** @type {(typeof labels)[0]} */ each) => {
    const label = each.label === "(fits no label)" ? "" : each.label;
    return html`<tr>
      <th scope="row"><${Chips} labels=${label ? [label] : []} /></th>
      <td>${share(each.recall)}</td>
      <td>${share(each.precision)}</td>
      <td><button class="link" onClick=${() => showExamples(label)}>${count(each.texts, "example")}</button></td>
    </tr>`;
  };
  return (
    labels.length > 0 &&
    html`<section class="card">
      <h2>The weakest labels</h2>
      <p class="muted">Examples are picked for being hard, so these figures are lower than on ordinary texts.</p>
      <div class="scroll">
        <table>
          <thead><tr><th>Label</th><th>Found (recall)</th><th>Right (precision)</th><th>Checked</th></tr></thead>
          <tbody>${labels.map(item)}</tbody>
        </table>
      </div>
    </section>`
  );
}

/** @param {Props} props */
function Versions({ fixes, reload }) {
  const when = (/** @type {string} */ time) =>
    new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const item = (/** @type {Fixes["versions"][0]} */ each) =>
    html`<li key=${each.number}>
      <div class="grow">
        <p>${each.change}</p>
        <p class="muted small">Version ${each.number} · ${when(each.time)}${!each.fitted && " · needs a refit"}</p>
      </div>
      ${
        each.current
          ? html`<span class="badge">Current</span>`
          : html`<button aria-label="Roll back to version ${each.number}" disabled=${isRunning()} onClick=${() => startTask("rollback", { version: each.number })}>
            Roll back
          </button>`
      }
    </li>`;
  return html`
    ${
      fixes.set_aside > 0 &&
      html`<${Note} kind="warning">
      <p>A rollback has set aside ${count(fixes.set_aside, "labelled text")}.</p>
      <button onClick=${() => act("restore").then(reload)}>Add them again</button>
    <//>`
    }
    <section class="card">
      <h2>Versions</h2>
      <p class="muted">Your labels become a version after a pause, and before any other change. Rolling back loses none of them.</p>
      ${fixes.versions.length ? html`<ul class="rows">${fixes.versions.map(item)}</ul>` : html`<p class="empty">The first version is on its way.</p>`}
    </section>
  `;
}
