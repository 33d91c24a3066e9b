// Fix the labels themselves: rename, describe, group, merge, split and remove them.

import { Chips, Dialog, Loading, Note, count, fields, toggled } from "../parts.js";
import { isRunning, startTask, store, useResult } from "../server.js";
import { html, useEffect, useState } from "../vendor/preact.js";
import { showExamples } from "./search.js";

/** @typedef {{ work: Work, own: LabelInfo, onClose: () => void }} Props */

/** @param {{ work: Work }} props */
export function LabelList({ work }) {
  const [ticks, setTicks] = useState(/** @type {Set<string>} */ (new Set()));
  const [open, setOpen] = useState(/** @type {{ form: Function, own?: LabelInfo } | null} */ (null));
  const ticked = work.labels.map((each) => each.label).filter((label) => ticks.has(label));
  const labels = [...work.labels].sort((a, b) => a.group.localeCompare(b.group));

  /** @param {LabelInfo} own */
  function item(own) {
    const button = (/** @type {string} */ name, /** @type {Function} */ form) =>
      html`<button class="quiet" aria-label="${name} ${own.label}" disabled=${!own.known || isRunning()} onClick=${() => setOpen({ form, own })}>${name}</button>`;
    return html`<li key=${own.label}>
      <input type="checkbox" aria-label=${own.label} disabled=${!own.known} checked=${ticks.has(own.label)} onChange=${() => setTicks(toggled(ticks, own.label))} />
      <div class="grow">
        <p>${own.group && html`<span class="muted"><bdi>${own.group}</bdi> / </span>`}<strong><bdi>${own.label}</bdi></strong></p>
        <p class="muted small" dir="auto">${own.known ? own.description : "The classifier has not learnt it yet."}</p>
      </div>
      <div class="row-actions">
        <button class="link" onClick=${() => showExamples(own.label)}>${count(own.examples, "example")}</button>
        ${button("Edit", Edit)} ${button("Split", Split)}
      </div>
    </li>`;
  }

  return html`<section class="card flush" aria-label="Labels">
    <div class="toolbar">
      <span class="muted">${count(labels.length, "label")}. To make a new one, type it while you label.</span>
      <button disabled=${ticked.length < 2 || isRunning()} onClick=${() => setOpen({ form: Merge })}>Merge the ticked labels</button>
    </div>
    <ul class="rows">${labels.map(item)}</ul>
    ${open && html`<${open.form} work=${work} own=${open.own} ticked=${ticked} onClose=${() => setOpen(null)} onMerge=${() => setTicks(new Set())} />`}
  </section>`;
}

/** @param {Props} props */
function Edit({ work, own, onClose }) {
  const groups = [...new Set(work.labels.map((each) => each.group))].filter(Boolean);
  const run = (/** @type {string} */ name, /** @type {object} */ more) => (
    onClose(),
    startTask(name, { label: own.label, ...more })
  );
  return html`<${Dialog} title="Edit the label" onClose=${onClose}>
    <form class="stack" onSubmit=${(/** @type {Submitted} */ event) => run("describe", fields(event))}>
      <label>Name<input name="name" dir="auto" required defaultValue=${own.label} /></label>
      <label>Description<input name="description" dir="auto" defaultValue=${own.description} /></label>
      <label>Group<input name="group" dir="auto" list="groups" placeholder="Such as the team that handles it" defaultValue=${own.group} /></label>
      <datalist id="groups">${groups.map((group) => html`<option value=${group} />`)}</datalist>
      ${work.classifier?.guarantee && html`<p class="muted small">A new name or group keeps the guarantee. Any other change ends it until you refit.</p>`}
      <div class="actions">
        <button class="primary">Save</button>
        <button type="button" class="quiet danger" onClick=${() => run("remove", {})}>Remove the label</button>
      </div>
    </form>
  <//>`;
}

/** @param {Props & { ticked: string[], onMerge: () => void }} props */
function Merge({ ticked, onClose, onMerge }) {
  /** @param {Submitted} event */
  function merge(event) {
    startTask("merge", { labels: ticked, ...fields(event) });
    onMerge();
    onClose();
  }
  return html`<${Dialog} title="Merge ${count(ticked.length, "label")}" onClose=${onClose}>
    <form class="stack" onSubmit=${merge}>
      <p><${Chips} labels=${ticked} /></p>
      <label>Name of the merged label<input name="into" dir="auto" required defaultValue=${ticked[0]} /></label>
      <div class="actions"><button class="primary">Merge</button></div>
    </form>
  <//>`;
}

/** @param {Props} props */
function Split({ own, onClose }) {
  const [asked, setAsked] = useState(/** @type {string | null} */ (null));
  const [staying, setStaying] = useState(/** @type {Set<string>} */ (new Set()));
  const [result, task] = [useResult("parts"), store.state?.task];
  const parts = result?.id === asked ? result.parts : null;
  const failure = task?.id === asked && task.state !== "running" ? task.message : "";
  const propose = async (/** @type {number} */ count) =>
    setAsked((await startTask("parts", { label: own.label, count }))?.id ?? null);
  useEffect(() => void propose(2), []);

  /** @param {Submitted} event */
  function split(event) {
    const names = fields(event);
    const chosen = parts?.map(({ rows }, at) => ({
      name: names[at],
      keys: rows.map((row) => row.key).filter((key) => !staying.has(key)),
    }));
    startTask("split", { label: own.label, parts: chosen });
    onClose();
  }

  const part = (/** @type {Results["parts"]["parts"][0]} */ { name, rows }, /** @type {number} */ at) =>
    html`<div class="part" key="${asked} ${at}">
      <label>Name of part ${at + 1}<input name=${at} dir="auto" required defaultValue=${name} /></label>
      <ul>
        ${rows.map(
          ({ key, text }) => html`<li>
            <label class="inline">
              <input type="checkbox" checked=${!staying.has(key)} onChange=${() => setStaying(toggled(staying, key))} /><span dir="auto">${text}</span>
            </label>
          </li>`,
        )}
      </ul>
    </div>`;
  return html`<${Dialog} wide title=${html`Split <bdi>${own.label}</bdi>`} onClose=${onClose}>
    <p class="muted">Name each part. A text that you untick keeps its label. The label's random rows will be asked again.</p>
    <label class="inline">
      Parts
      <select disabled=${isRunning()} onChange=${(/** @type {Typed} */ event) => propose(+event.currentTarget.value)}>
        ${[2, 3, 4, 5, 6].map((each) => html`<option>${each}</option>`)}
      </select>
    </label>
    ${failure && html`<${Note} kind="bad"><p>${failure}</p><//>`}
    ${!failure && !parts && html`<${Loading}>Grouping its examples by what they say…<//>`}
    ${
      parts &&
      html`<form onSubmit=${split}>
      <div class="parts">${parts.map(part)}</div>
      <div class="actions"><button class="primary">Split</button></div>
    </form>`
    }
  <//>`;
}
