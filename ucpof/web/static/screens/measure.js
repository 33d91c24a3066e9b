// Measure: how often the classifier is right, and how far it is from a guaranteed error rate.

import { Bar, Loading, Note, count, limit, number, percent } from "../parts.js";
import { showOnly } from "../queue.js";
import { act, isRunning, startTask } from "../server.js";
import { html } from "../vendor/preact.js";

/** @param {Work} work */
const chosenGoal = (work) => work.outlook?.goals.find((goal) => goal.max_error === work.goal);

/** @param {Work} work @param {Goal} goal */
function distance({ classifier, outlook }, { max_error, more_rows }) {
  if (classifier?.guarantee === max_error) return "Guaranteed";
  if (outlook?.flaw) return "Needs a new sample";
  if (more_rows === null) return "Needs more examples first";
  if (more_rows) return `About ${count(more_rows, "more random row")}`;
  return outlook?.measured ? "Ready to set" : "Likely ready after a refit";
}

/** @param {Work} work @param {Goal} goal */
function reached({ outlook }, { more_rows }) {
  const rows = outlook?.rows ?? 0;
  return more_rows === null || outlook?.flaw ? 0 : rows / (rows + more_rows);
}

/** @param {{ work: Work }} props */
export function GoalMeter({ work }) {
  const guarantee = work.classifier?.guarantee;
  const goal = chosenGoal(work);
  if (guarantee && (!goal || guarantee <= goal.max_error)) {
    return html`<a class="goal" href="#/measure"><strong>At most ${limit(guarantee)} errors</strong><${Bar} share=${1} />Guaranteed</a>`;
  }
  return (
    goal &&
    html`<a class="goal" href="#/measure">
      <strong>Goal: at most ${limit(goal.max_error)} errors</strong>
      <${Bar} share=${reached(work, goal)} />${distance(work, goal)}
    </a>`
  );
}

/** What the saved classifier promises. @param {{ work: Work }} props */
export function Standing({ work }) {
  const own = work.classifier;
  if (own?.guarantee) {
    return html`<${Note} kind="good">
      <p>
        <strong>At most ${limit(own.guarantee)} of its accepted answers are wrong</strong>, with 90% confidence, on texts like the random rows.
        It answers ${percent(own.automated ?? 0)} itself, and leaves the rest to a person.
        ${own.held_back > 0 && ` ${count(own.held_back, "new label")} will wait for a refit, since learning would end the guarantee.`}
      </p>
    <//>`;
  }
  if (!own?.wanted) return null;
  return html`<${Note} kind="warning">
    <p>
      ${
        own.abstains_always
          ? `The last refit could not guarantee at most ${limit(own.wanted)} errors, so it leaves every text to a person.`
          : `The classifier has changed, so its guarantee of at most ${limit(own.wanted)} errors no longer holds. Refit to renew it.`
      }
    </p>
    <button disabled=${isRunning()} onClick=${() => startTask("refit", { drop: true })}>Refit without a guarantee</button>
  <//>`;
}

/** For what may cost money, or send texts to a server. @param {{ work: Work }} props */
export const ModelCalls = ({ work: { classifier } }) =>
  classifier?.language_model &&
  html`<p class="muted small">This calls the language model <bdi>${classifier.language_model}</bdi>.</p>`;

/** @param {Kind} kind */
function goAndLabel(kind) {
  showOnly(kind);
  location.hash = "#/label";
}

/** @param {{ work: Work }} props */
export function MeasureScreen({ work }) {
  const { outlook, sample, classifier } = work;
  if (!outlook || !classifier)
    return html`<h1 class="unseen">Measure</h1><${Loading}>The classifier is getting ready…<//>`;
  const goal = chosenGoal(work);
  const inForce = classifier.guarantee === work.goal;
  const upToDate = outlook.measured && !classifier.held_back;
  const ready = goal?.more_rows === 0;
  const shortOfRows = (goal?.more_rows ?? 0) > sample.left;
  const needs = ready ? null : goal?.more_rows === null || shortOfRows ? "example" : "random";
  const basis = goal?.share
    ? ", as a rough forecast"
    : needs === "example"
      ? ", once it has more examples"
      : ", once there are enough rows";
  const blocked = isRunning() || sample.reopened > 0;

  const row = (/** @type {Goal} */ each) =>
    html`<label class=${each === goal ? "chosen" : ""}>
      <input type="radio" name="goal" checked=${each === goal} onChange=${() => act("goal", { max_error: each.max_error })} />
      <strong>At most ${limit(each.max_error)} errors</strong>
      <${Bar} share=${reached(work, each)} />
      <span>${distance(work, each)}</span>
      <span class="muted">${each.share !== null && `${each.more_rows === 0 && outlook.measured ? "Answers" : "May answer"} ${percent(each.share)}`}</span>
    </label>`;
  return html`
    <div class="heading">
      <h1>Measure</h1>
      ${!work.current && html`<span class="muted small"><span class="spinner" />Updating…</span>`}
    </div>
    <${Standing} work=${work} />
    <${Caveats} work=${work} outlook=${outlook} />
    <div class="tiles">
      <section class="card">
        <h2>Its best guess is right</h2>
        <strong id="accuracy">${outlook.accuracy === null ? "–" : percent(outlook.accuracy)}</strong>
        <p>${outlook.accuracy_interval ? `95% interval ${outlook.accuracy_interval.map(percent).join(" to ")}` : "Label random rows to find out."}</p>
      </section>
      <section class="card">
        <h2>Can be automated</h2>
        <strong>${goal?.share ? percent(goal.share) : "–"}</strong>
        <p>with at most ${limit(work.goal)} errors${!(ready && outlook.measured) && basis}</p>
      </section>
      <section class="card">
        <h2>Random rows</h2>
        <strong>${number(sample.rows)}</strong>
        <p>It never learns from these.</p>
      </section>
    </div>
    <section class="card">
      <h2 id="goals">Guarantee an error rate</h2>
      <p class="muted">The classifier then answers only where it is sure enough, and leaves the other texts to a person.</p>
      <div class="goals" role="radiogroup" aria-labelledby="goals">${[...outlook.goals].reverse().map(row)}</div>
      ${
        shortOfRows &&
        html`<p class="muted">
        This file has ${sample.left ? `only ${number(sample.left)}` : "no"} more random rows. A classifier with more examples needs fewer,
        and <a href="#/file">another file</a> brings new ones.
      </p>`
      }
      <div class="actions">
        <button class=${ready ? "primary" : ""} disabled=${blocked || (upToDate && (inForce || !ready)) || !sample.rows} onClick=${() => startTask("refit", { max_error: work.goal })}>
          ${upToDate ? "Set the guarantee" : "Refit and set the guarantee"}
        </button>
        ${sample.left > 0 && html`<button class=${needs === "random" ? "primary" : ""} onClick=${() => goAndLabel("random")}>Label random rows</button>`}
        <button class=${needs === "example" ? "primary" : ""} onClick=${() => goAndLabel("example")}>Label examples</button>
        <button disabled=${blocked} onClick=${() => startTask("refit")}>Refit</button>
      </div>
      <p class="muted small">A refit trains the classifier in full, which mostly makes it better. It can take minutes, and you can go on labelling.</p>
      <${ModelCalls} work=${work} />
    </section>
    <details>
      <summary>What the last fit found</summary>
      <p class="summary">${classifier.summary}</p>
    </details>
  `;
}

/** @param {{ work: Work, outlook: Outlook }} props */
function Caveats({ work: { sample }, outlook }) {
  const notes = [
    sample.reopened > 0 && `${count(sample.reopened, "random row")} must be labelled again before a refit.`,
    sample.waiting > 0 &&
      `A random row has no label, so the ${number(sample.waiting)} after it cannot count yet. Leaving out the hard rows would flatter the classifier.`,
    outlook.flaw,
    outlook.learnt > 0 &&
      `Random rows that are also examples count as errors in a guarantee, ${number(outlook.learnt)} so far. A file of new texts avoids that.`,
  ];
  return notes.filter(Boolean).map((note) => html`<${Note} kind="warning"><p>${note}</p><//>`);
}
