// Sends labels in order, and keeps each through reloads and outages until the server has it on disk.

import { Refusal, call, cause, store, tell } from "./server.js";

/** @typedef {{ path: string, body: object, done?: (saved: boolean) => void }} Message */

const RETRY_MS = 1000;

export const outbox = {
  messages: /** @type {Message[]} */ ([]),
  /** Why the first of them is not saved yet. */
  trouble: "",
  /** How many have left. */
  sent: 0,
};
let sending = false;

const slot = () => `outbox ${store.state?.id}`;

/** Takes up what this tab had not sent before it was reloaded. */
export function resumeSending() {
  outbox.messages = JSON.parse(sessionStorage.getItem(slot()) ?? "[]");
  addEventListener("beforeunload", (event) => outbox.trouble && event.preventDefault());
  send();
}

/** @param {string} path @param {object} body @returns {Promise<boolean>} false if it was refused */
export function save(path, body) {
  return new Promise((done) => {
    outbox.messages.push({ path, body, done });
    keep();
    send();
  });
}

function keep() {
  sessionStorage.setItem(slot(), JSON.stringify(outbox.messages));
  store.draw();
}

async function send() {
  if (sending) return;
  sending = true;
  for (let message; (message = outbox.messages[0]);) {
    let saved = true;
    try {
      await call(message.path, message.body);
    } catch (error) {
      if (!(error instanceof Refusal && [400, 413].includes(error.status))) {
        outbox.trouble = cause(error);
        store.draw();
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
        continue;
      }
      saved = false;
      tell({ text: cause(error), bad: true });
    }
    outbox.messages.shift();
    outbox.trouble = "";
    outbox.sent += 1;
    keep();
    message.done?.(saved);
  }
  sending = false;
}
