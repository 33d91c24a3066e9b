// The frame around the screens: where to go, what is running, and whether all is saved.

import { outbox, resumeSending } from "./outbox.js";
import { Loading, Note, count, number } from "./parts.js";
import { FixScreen } from "./screens/fix.js";
import { LabelScreen } from "./screens/label.js";
import { MeasureScreen } from "./screens/measure.js";
import { SearchScreen } from "./screens/search.js";
import { StartScreen } from "./screens/start.js";
import { UseScreen } from "./screens/use.js";
import { act, isRunning, refresh, store, takeKey, tell } from "./server.js";
import { html, render, useLayoutEffect, useState } from "./vendor/preact.js";

const SCREENS = {
  label: LabelScreen,
  search: SearchScreen,
  measure: MeasureScreen,
  fix: FixScreen,
  use: UseScreen,
};
const NAMES = /** @type {(keyof typeof SCREENS)[]} */ (Object.keys(SCREENS));
const POLL_MS = { busy: 300, idle: 800, hidden: 3000 };

/** @param {string} name */
const titled = (name) => name.charAt(0).toUpperCase() + name.slice(1);

function Page() {
  const [, setDrawn] = useState(0);
  store.draw = () => setDrawn((drawn) => drawn + 1);
  const { state } = store;
  const [, place, part] = location.hash.split("/");
  const work = state && !state.offered && place !== "file" ? state.work : null;
  const name = NAMES.find((each) => each === place) ?? "label";
  useLayoutEffect(() => {
    document.title = [work && titled(name), state?.name, "ucpof"].filter(Boolean).join(" · ");
  });

  const link = (/** @type {string} */ each) =>
    html`<a href="#/${each}" aria-current=${each === name ? "page" : null}>${titled(each)}</a>`;
  return html`
    <header>
      <span class="brand"><img src="/icon.svg" alt="" /><bdi>${state?.name ?? "ucpof"}</bdi></span>
      ${work && html`<nav aria-label="Screens">${NAMES.map(link)}</nav>`}
      ${work && html`<${Saved} />`}
    </header>
    <main>
      <${Messages} />
      ${work && html`<${SCREENS[name]} work=${work} part=${part} />`}
      ${state && !work && html`<${StartScreen} state=${state} choosing=${place === "file"} />`}
      ${!state && !store.trouble && html`<${Loading}>Loading…<//>`}
    </main>
  `;
}

function Saved() {
  const waiting = outbox.messages.length;
  const [kind, words] = outbox.trouble
    ? ["bad", `${number(waiting)} not saved`]
    : waiting
      ? ["", "Saving…"]
      : ["good", "Saved"];
  return html`<span id="saved" class=${kind}>${words}</span>`;
}

/** Hides the last task's message. */
function dismiss() {
  sessionStorage.setItem("dismissed", store.state?.task?.id ?? "");
  store.draw();
}

/** They float, so that nothing moves under the person's hands. */
function Messages() {
  const { state, notice } = store;
  const [task, trouble] = [state?.task, store.trouble || outbox.trouble];
  const ended = task?.message && task.id !== sessionStorage.getItem("dismissed") ? task : null;
  const waiting = outbox.messages.length;
  const counting = task && task.total > 1 && task.done < task.total;
  return html`<div class=${state ? "messages" : "narrow"} aria-live="polite">
    ${
      trouble &&
      html`<${Note} kind="bad">
      <p>${trouble} ${waiting > 0 && `Keep this tab open: it holds ${count(waiting, "unsaved change")}.`}</p>
    <//>`
    }
    ${
      !trouble &&
      state?.work?.problem &&
      html`<${Note} kind="bad">
      <p>Your labels are saved, but the classifier cannot learn from them now. It will try again. ${state.work.problem}</p>
    <//>`
    }
    ${
      !trouble &&
      task?.state === "running" &&
      html`<${Note}>
      <div class="running">
        <p>
          <strong>${task.title}</strong>
          <span aria-live="off">${task.stage && ` · ${task.stage}`}${counting && ` ${number(task.done)} of ${number(task.total)}`}</span>
        </p>
        ${
          counting
            ? html`<progress key="known" aria-label=${task.title} max=${task.total} value=${task.done} />`
            : html`<progress key="unknown" aria-label=${task.title} />`
        }
      </div>
      <button onClick=${() => act("cancel")}>Cancel</button>
    <//>`
    }
    ${
      ended &&
      html`<${Note} kind=${ended.state === "failed" ? "bad" : ""}>
      <p>${ended.message}</p>
      <button class="quiet" onClick=${dismiss}>Dismiss</button>
    <//>`
    }
    ${
      notice &&
      html`<${Note} kind=${notice.bad ? "bad" : ""}>
      <p>${notice.text}</p>
      ${notice.undo && html`<button onClick=${() => (tell(null), notice.undo?.())}>Undo</button>`}
      <button class="quiet" onClick=${() => tell(null)}>Dismiss</button>
    <//>`
    }
  </div>`;
}

async function poll() {
  for (let resumed = false; ;) {
    await refresh();
    if (store.state && !resumed) {
      resumed = true;
      if (store.state.task?.state === "done") dismiss();
      resumeSending();
    }
    const pause = document.hidden ? POLL_MS.hidden : isRunning() ? POLL_MS.busy : POLL_MS.idle;
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

addEventListener("hashchange", () => {
  takeKey();
  if (!isRunning()) dismiss();
  tell(null);
  scrollTo(0, 0);
});
// A browser would leave the page to show a file that is dropped beside the target.
for (const name of ["dragover", "drop"]) {
  addEventListener(
    name,
    (event) =>
      /** @type {DragEvent} */ (event).dataTransfer?.types.includes("Files") && event.preventDefault(),
  );
}
takeKey();
render(html`<${Page} />`, document.getElementById("page"));
poll();
