// Use: try a text, classify the file, and open its trends.

import { Bar, Chips, Loading, Note, count, fields, limit, number, percent } from "../parts.js";
import { act, call, cause, isRunning, startTask, useResult } from "../server.js";
import { html, useState } from "../vendor/preact.js";
import { ModelCalls, Standing } from "./measure.js";

const SHOWN_LABELS = 10;

/** @param {unknown} label */
const asLabels = (label) => (label === "(fits no label)" ? [] : [String(label)]);

/** @param {{ work: Work }} props */
export function UseScreen({ work }) {
  if (!work.classifier)
    return html`<h1 class="unseen">Use</h1><${Loading}>The classifier is getting ready…<//>`;
  return html`
    <h1>Use</h1>
    <${Standing} work=${work} />
    ${
      !work.classifier.wanted &&
      html`<${Note}><p>No error rate is guaranteed yet. <a href="#/measure">See what that takes</a></p><//>`
    }
    <div class="halves"><${TryText} /><${ClassifyFile} work=${work} /></div>
  `;
}

function TryText() {
  const [found, setFound] = useState(/** @type {Explanation | string | null | undefined} */ (undefined));

  /** @param {Submitted} event */
  async function explain(event) {
    const body = fields(event);
    setFound(null);
    setFound(await call("explain", body).catch(cause));
  }

  /** @param {KeyboardEvent & { currentTarget: HTMLTextAreaElement }} event */
  function onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.currentTarget.form?.requestSubmit();
  }

  return html`<section class="card">
    <h2>Try a text</h2>
    <form class="stack" onSubmit=${explain}>
      <textarea name="text" aria-label="A text to classify" placeholder="Type or paste a text" dir="auto" rows="3" required onKeyDown=${onKey} />
      <div><button disabled=${found === null}>Classify this text</button></div>
    </form>
    <div aria-live="polite">
      ${found === null && html`<${Loading}>Classifying…<//>`}
      ${typeof found === "string" && html`<${Note} kind="bad"><p>${found}</p><//>`}
      ${found && typeof found === "object" && html`<${Why} found=${found} />`}
    </div>
  </section>`;
}

/** @param {{ found: Explanation }} props */
function Why({ found }) {
  const { label, labels, confidence, abstained, calibrated } = found.prediction;
  const examples = [...found.answer_examples, ...found.runner_up_examples.slice(0, 1)];
  return html`<div id="why">
    <p class="answer">
      ${abstained ? "For a person. The best guess is " : "The answer is "}<${Chips} labels=${labels?.map(String) ?? asLabels(label)} />
      <span class="muted"> with ${percent(confidence)} ${!calibrated && "uncalibrated "}confidence</span>
    </p>
    <${Shares} rows=${found.contributions.map((each) => [each.label, each.probability, percent(each.probability)])} />
    ${found.passages.length > 0 && html`<h3>The passages that matter most</h3>${found.passages.map((text) => html`<p class="quote" dir="auto">${text}</p>`)}`}
    ${examples.length > 0 && html`<h3>The nearest examples</h3>`}
    ${examples.map((each) => html`<p class="quote"><bdi>${each.text.slice(0, 300)}</bdi> <${Chips} labels=${asLabels(each.label)} /></p>`)}
    <p class="muted small">${found.reasons.join(" ")}</p>
  </div>`;
}

/** @param {{ rows: [string, number, string][] }} props */
const Shares = ({ rows }) =>
  html`<dl class="shares">
    ${rows.map(([label, share, figure]) => html`<div><dt><bdi>${asLabels(label)[0] ?? "Fits no label"}</bdi></dt><dd><${Bar} share=${share} /><span>${figure}</span></dd></div>`)}
  </dl>`;

/** @param {{ work: Work }} props */
function ClassifyFile({ work }) {
  const [classified, report] = [useResult("classify"), useResult("trends")];
  const done = classified?.file === work.file.digest ? classified : null;
  const accepted = done ? done.answered - done.abstained : 0;

  async function exportLabels() {
    const reply = await act("export");
    if (reply) Object.assign(document.createElement("a"), { href: reply.link, download: "" }).click();
  }

  return html`<section class="card">
    <h2>Classify the file</h2>
    <p class="muted"><bdi>${work.file.name}</bdi> has ${count(work.file.rows, "text")}. <a href="#/file">Open another file</a></p>
    <${ModelCalls} work=${work} />
    <form class="actions" onSubmit=${(/** @type {Submitted} */ event) => startTask("classify", fields(event))}>
      <button class=${done ? "" : "primary"} disabled=${isRunning()}>Classify the file</button>
      <select name="format" aria-label="Format of the result">
        <option value="xlsx">as Excel</option>
        <option value="csv">as CSV</option>
        <option value="jsonl">as JSON Lines</option>
      </select>
    </form>
    ${
      done &&
      html`<div id="classified">
      <p class="answer">
        It answered ${count(accepted, "row")}${done.guarantee && ` under its guarantee of at most ${limit(done.guarantee)} errors`}.
        ${done.abstained > 0 && ` The other ${number(done.abstained)} are marked as abstained: they fit no label, or need a person.`}
        ${done.errors > 0 && ` ${count(done.errors, "row")} could not be read.`}
      </p>
      ${done.fingerprint !== work.classifier?.fingerprint && html`<${Note} kind="warning"><p>The classifier has changed since. Classify again for its new answers.</p><//>`}
      ${done.warnings.map((warning) => html`<${Note} kind="warning"><p>${warning}</p><//>`)}
      <div class="actions">
        <a class="button primary" href=${done.link} download>Download the answers</a>
        ${
          report?.of === done.id
            ? html`<a class="button" href=${report.link} target="_blank" rel="noopener">Open the trends</a>`
            : html`<button disabled=${isRunning()} onClick=${() => startTask("trends")}>Find the trends</button>`
        }
      </div>
      <${Shares} rows=${done.labels.slice(0, SHOWN_LABELS).map(([label, rows]) => [label, rows / (done.labels[0]?.[1] ?? 1), number(rows)])} />
    </div>`
    }
    <p class="foot"><button class="link" onClick=${exportLabels}>Download your own labels</button></p>
  </section>`;
}
