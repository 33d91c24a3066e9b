// Label: one text at a time, by keyboard.

import { Chips, Loading, count, number, percent } from "../parts.js";
import { Picker } from "../picker.js";
import {
  answer,
  back,
  isFinished,
  queue,
  recent,
  refill,
  restart,
  revisit,
  showOnly,
  shown,
  skip,
  undo,
} from "../queue.js";
import { act, store, useFetched } from "../server.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import { GoalMeter } from "./measure.js";

const RECENT = 4;
const CONTROL = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";
const MODES = /** @type {[Kind | null, string][]} */ ([
  [null, "Mixed"],
  ["example", "To learn"],
  ["random", "To measure"],
]);

/** @param {{ work: Work }} props */
export function LabelScreen({ work }) {
  useLayoutEffect(restart, []);
  useEffect(() => void refill(), [store.state]);
  const card = shown();
  const mode = (/** @type {[Kind | null, string]} */ [kind, name]) =>
    html`<button aria-pressed=${queue.only === kind} onClick=${() => showOnly(kind)}>${name}</button>`;
  return html`<div class="columns">
    <div>
      <h1 class="unseen">Label</h1>
      ${card ? html`<${Labelling} work=${work} card=${card} />` : isFinished() ? html`<${Finished} work=${work} />` : html`<${Loading}>Fetching the next texts…<//>`}
    </div>
    <aside aria-label="Progress">
      <div class="segments" role="group" aria-label="Which texts to show">${MODES.map(mode)}</div>
      <${Progress} work=${work} />
      <${Recent} />
    </aside>
  </div>`;
}

/** @param {{ work: Work, card: Card }} props */
function Labelling({ work, card }) {
  const [view, setView] = useState({ key: "", part: /** @type {keyof WholeText} */ ("text") });
  const part = view.key === card.key ? view.part : null;
  const whole = /** @type {WholeText | null} */ (useFetched(part ? `texts/${card.key}` : null, []));
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const original = part === "original";
  const flip = () => setView({ key: card.key, part: original ? "text" : "original" });
  const step = queue.revisited;
  const wasSkipped = !step && queue.steps.some((each) => each.card.key === card.key && !each.labels);
  useLayoutEffect(() => box.current?.scrollTo(0, 0), [card.key]);

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const page = (/** @type {number} */ way) => () =>
      box.current?.scrollBy(0, 0.8 * way * box.current.clientHeight);
    /** @type {Record<string, () => void>} */
    const keys =
      event.ctrlKey || event.metaKey
        ? { z: undo }
        : { ArrowRight: skip, ArrowLeft: back, " ": flip, PageDown: page(1), PageUp: page(-1) };
    const action = !event.altKey && keys[event.key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Page")) action();
  }

  /** The keys stay with the picker. @param {string} name @param {string} key @param {() => void} action */
  const button = (name, key, action, disabled = false) =>
    html`<button class="quiet" disabled=${disabled} onMouseDown=${(/** @type {Event} */ event) => event.preventDefault()} onClick=${action}>
      <kbd>${key}</kbd>${name}
    </button>`;
  return html`<section class="card labelling" aria-label="The text to label">
    <p class="kind">
      ${
        card.kind === "random"
          ? html`<span class="badge random">Random row</span>
            ${wasSkipped ? "It came back: a sample without its hard rows proves nothing." : "It measures the classifier, so the guess is hidden."}`
          : html`<span class="badge">To learn from</span>
            ${(card.copies ?? 0) > 1 && `Your label counts for all ${number(card.copies ?? 0)} rows with this text. `}
            ${!card.guess && "There is no guess for it yet."}`
      }
      ${step && html`<span class="earlier">${step.labels ? html`You chose <${Chips} labels=${step.labels} />` : "You skipped it."}</span>`}
    </p>
    <div id="text" ref=${box} class=${card.text.length > 400 || original ? "long" : ""} dir="auto" tabindex="0" role="group" aria-label="Text" aria-live="polite">
      ${part && whole ? whole[part] : card.text}
    </div>
    <p class="muted small">
      ${original ? "This is the original. " : card.trimmed && "Quoted mail, signatures or boilerplate are left out. "}
      ${card.more && !part && html`<button class="link" onClick=${() => setView({ key: card.key, part: "text" })}>Show the rest</button>`}
    </p>
    <${Picker}
      id=${`${card.key} ${queue.steps.length}`}
      work=${work}
      guess=${card.guess}
      chosen=${step?.labels ?? card.guess?.labels}
      onPick=${answer}
      onKey=${onKey}
    />
    <div class="keys">
      ${button("Back", "←", back, !queue.steps.length)} ${button(step ? "Forward" : "Skip", "→", skip)}
      ${button("Undo", `${CONTROL} Z`, undo, !queue.steps.length)} ${button(original ? "As it is read" : "Original", "Space", flip)}
    </div>
  </section>`;
}

/** @param {{ work: Work }} props */
function Finished({ work }) {
  const what = { example: "text to learn from", random: "random row", any: "text" }[queue.only ?? "any"];
  return html`<section class="card empty">
    <h2>Every ${what} of <bdi>${work.file.name}</bdi> is done</h2>
    <div class="actions">
      <a class="button primary" href="#/measure">See how it does</a>
      ${queue.only && html`<button onClick=${() => showOnly(null)}>Show the other texts</button>`}
      ${
        work.skipped > 0 &&
        html`<button onClick=${() => act("marks", { mark: "skipped", on: false })}>Bring back ${count(work.skipped, "skipped text")}</button>`
      }
      <a class="button" href="#/file">Open another file</a>
      ${queue.steps.length > 0 && html`<button onClick=${undo}>Undo</button>`}
    </div>
  </section>`;
}

/** @param {{ work: Work }} props */
function Progress({ work }) {
  const { outlook, sample, classifier } = work;
  const interval = outlook && outlook.rows >= 10 && outlook.accuracy_interval;
  return html`<section class="card progress">
    <dl>
      <div><dt>Examples</dt><dd id="examples">${number(work.examples)}</dd></div>
      <div><dt>Random rows</dt><dd id="rows">${number(sample.rows)}</dd></div>
      <div><dt>Right</dt><dd>${interval ? percent(outlook.accuracy ?? 0) : "–"}</dd></div>
    </dl>
    ${interval && html`<p class="muted small">The true share is likely ${interval.map(percent).join(" to ")}.</p>`}
    <${GoalMeter} work=${work} />
    <p class="muted small" id="activity">
      ${
        work.activity
          ? html`<span class="spinner" />${work.activity}…`
          : classifier?.held_back
            ? `To keep the guarantee, ${count(classifier.held_back, "new label")} will wait for a refit.`
            : classifier && work.current && "It has learnt from all your labels."
      }
    </p>
  </section>`;
}

function Recent() {
  const steps = recent().slice(0, RECENT);
  const item = (/** @type {(typeof steps)[0]} */ step) =>
    html`<li key=${step.card.key}>
      <button onClick=${() => revisit(step)}>
        <span dir="auto">${step.card.text.slice(0, 120)}</span>
        <span>${step.labels ? html`<${Chips} labels=${step.labels} />` : html`<span class="chip none">Skipped</span>`}</span>
      </button>
    </li>`;
  return (
    steps.length > 0 && html`<section class="recent"><h2>Just now</h2><ul>${steps.map(item)}</ul></section>`
  );
}
