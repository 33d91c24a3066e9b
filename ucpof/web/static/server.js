// Talks to `ucpof ui`, and holds what it last said.

import { useEffect, useState } from "./vendor/preact.js";

/** @typedef {{ text: string, bad?: boolean, undo?: () => void }} Notice */

export const store = {
  state: /** @type {State | null} */ (null),
  /** Why the server cannot be used. */
  trouble: "",
  notice: /** @type {Notice | null} */ (null),
  draw: () => {},
};

export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** The key leaves the address. All tabs share it, so after a restart the new link mends the old tabs too. */
export function takeKey() {
  const key = /^#key=([\w-]+)$/.exec(location.hash)?.[1];
  if (key) {
    localStorage.setItem("key", key);
    history.replaceState(null, "", "/");
  }
}

/** With a `body` it is a POST. @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function call(path, body) {
  const headers = new Headers({ Authorization: `Bearer ${localStorage.getItem("key")}` });
  if (store.state) headers.set("X-Folder", store.state.id);
  if (body && !(body instanceof File)) headers.set("Content-Type", "application/json");
  const content = body instanceof File ? body : JSON.stringify(body);
  let response, reply;
  try {
    response = await fetch(`/api/${path}`, { method: body ? "POST" : "GET", headers, body: content });
    reply = await response.json();
  } catch {
    throw new Refusal(
      "The page cannot reach ucpof. Start “ucpof ui” again, and open the link that it prints.",
      0,
    );
  }
  if (!response.ok) throw new Refusal(reply.error, response.status);
  return reply;
}

/** @param {unknown} error */
export const cause = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Notice | null} notice */
export function tell(notice) {
  store.notice = notice;
  store.draw();
}

let asked = 0;
let answered = 0;

export async function refresh() {
  const own = ++asked;
  try {
    const state = await call("state");
    if (own < answered) return;
    [store.state, store.trouble, answered] = [state, "", own];
  } catch (error) {
    store.trouble = cause(error);
  }
  store.draw();
}

/** Makes a change, or says why not and gives null. @param {string} path @param {object} [body] */
export async function act(path, body = {}) {
  try {
    const reply = await call(path, body);
    store.notice = null;
    await refresh();
    return reply;
  } catch (error) {
    tell({ text: cause(error), bad: true });
    return null;
  }
}

/** @param {string} name @param {object} [fields] @returns {Promise<Task | null>} */
export const startTask = (name, fields) => act(`tasks/${name}`, fields);

/** Whether that task is running, or without a name any. @param {string} [name] */
export function isRunning(name) {
  const task = store.state?.task;
  return task?.state === "running" && (!name || task.name === name);
}

/**
 * The reply to a GET, which is made again when an input changes. Meanwhile it keeps the last one.
 * @template T @param {string | null} path @param {unknown[]} inputs @returns {T | null}
 */
export function useFetched(path, inputs) {
  const [last, setLast] = useState(/** @type {{ path: string, reply: T } | null} */ (null));
  useEffect(() => {
    let wanted = true;
    if (path) {
      call(path).then(
        (reply) => wanted && setLast({ path, reply }),
        (error) => wanted && !store.trouble && tell({ text: cause(error), bad: true }),
      );
    }
    return () => void (wanted = false);
  }, [path, !store.trouble, ...inputs]);
  return last && last.path === path ? last.reply : null;
}

/**
 * An action's last result.
 * @template {keyof Results} Name @param {Name} name @returns {(Results[Name] & { id: string }) | null}
 */
export function useResult(name) {
  const id = store.state?.results[name];
  return useFetched(id ? `results/${name}` : null, [id]);
}
