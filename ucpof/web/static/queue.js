// The order of the texts on the Label screen. It works on cards that are at hand, so no key waits for the server.

import { outbox, save } from "./outbox.js";
import { call, store } from "./server.js";

/**
 * What was done with a card. Its `labels` are null for a skip, and `before` is what an undo brings back.
 * @typedef {{ card: Card, labels: Labels | null, before: Labels | null }} Step
 */

const EXAMPLES_BETWEEN_RANDOM_ROWS = 2;
const POSTPONED_FOR = 6;

export const queue = {
  cards: /** @type {Cards | null} */ (null),
  next: /** @type {Card | null} */ (null),
  /** The earlier step that is shown in place of the next card. */
  revisited: /** @type {Step | null} */ (null),
  steps: /** @type {Step[]} */ ([]),
  only: /** @type {Kind | null} */ (null),
};

/** The cards that the server may still list, with the count of sent messages from which it knows better. */
const handled = /** @type {Map<string, number>} */ (new Map());
let asked = 0;
let answered = 0;

export const shown = () => queue.revisited?.card ?? queue.next;

/** Not where only the cards at hand have run out. */
export const isFinished = () =>
  queue.only
    ? queue.cards?.[queue.only].length === 0
    : queue.cards?.example.length === 0 && !queue.cards.random.length;

/** Each card's last step, the newest first. */
export function recent() {
  const seen = new Set();
  return [...queue.steps].reverse().filter((step) => !seen.has(step.card.key) && seen.add(step.card.key));
}

/** The card on show stays as it is, or a key could choose something else than the person saw. */
export async function refill() {
  const [own, card, sent, idle] = [++asked, queue.next, outbox.sent, !outbox.messages.length];
  const cards = /** @type {Cards | null} */ (await call(`cards?shown=${card?.key ?? ""}`).catch(() => null));
  if (!cards || own < answered) return;
  [queue.cards, answered] = [cards, own];
  for (const [key, from] of handled) if (sent >= from) handled.delete(key);
  if (!queue.next || (cards.taken && idle && card === queue.next)) advance();
}

/** On coming from another screen, where texts and labels may have changed. */
export function restart() {
  [queue.cards, queue.next, queue.revisited, answered] = [null, null, null, asked + 1];
  store.draw();
  refill();
}

/** @param {Kind | null} kind */
export function showOnly(kind) {
  [queue.only, queue.revisited] = [kind, null];
  advance();
}

function advance() {
  const open = (/** @type {Kind} */ kind) =>
    (queue.only ?? kind) === kind ? (queue.cards?.[kind] ?? []).filter((card) => !handled.has(card.key)) : [];
  const [[example], rows] = [open("example"), open("random")];
  const last = queue.steps.slice(-EXAMPLES_BETWEEN_RANDOM_ROWS);
  const due = last.filter((step) => step.card.kind === "example").length === EXAMPLES_BETWEEN_RANDOM_ROWS;
  // A random row cannot be left out, so one that was skipped soon comes back.
  const skipped = queue.steps.slice(-POSTPONED_FOR).filter((step) => !step.labels);
  const row = rows.find((card) => !skipped.some((step) => step.card.key === card.key));
  queue.next = (due ? (row ?? example) : (example ?? row)) ?? rows[0] ?? null;
  store.draw();
}

/** @param {Card} card @param {string} path @param {object} body */
function send(card, path, body) {
  const step = queue.steps.at(-1);
  handled.set(card.key, outbox.sent + outbox.messages.length + 1);
  save(path, body).then((saved) => {
    if (!saved) queue.steps = queue.steps.filter((each) => each !== step || each.card !== card);
    if (!outbox.messages.length) refill();
  });
}

/** @param {Card} card @param {Labels | null} labels @param {boolean} [isNew] */
function sendLabels(card, labels, isNew = false) {
  if (card.kind === "random") send(card, "random", { key: card.key, labels });
  else send(card, "examples", { labels: { [card.key]: labels }, new: isNew });
}

/** @param {Labels} labels @param {boolean} isNew */
export function answer(labels, isNew) {
  const card = shown();
  if (!card) return;
  queue.steps.push({ card, labels, before: queue.revisited?.labels ?? null });
  sendLabels(card, labels, isNew);
  queue.revisited = null;
  if (card.key === queue.next?.key) advance();
  else store.draw();
}

/** Among earlier cards it goes forward. */
export function skip() {
  const card = queue.next;
  if (queue.revisited) {
    const steps = recent();
    return revisit(steps[steps.indexOf(queue.revisited) - 1] ?? null);
  }
  if (!card) return;
  queue.steps.push({ card, labels: null, before: null });
  if (card.kind === "example") send(card, "marks", { mark: "skipped", keys: [card.key], on: true });
  advance();
}

export function back() {
  const steps = recent();
  revisit(steps[queue.revisited ? steps.indexOf(queue.revisited) + 1 : 0] ?? queue.revisited);
}

/** @param {Step | null} step */
export function revisit(step) {
  queue.revisited = step;
  store.draw();
}

export function undo() {
  const step = queue.steps.pop();
  if (!step) return;
  const { card, labels, before } = step;
  if (labels) sendLabels(card, before);
  if (!before) {
    if (card.kind === "example") save("marks", { mark: "skipped", keys: [card.key], on: false });
    handled.delete(card.key);
    queue.next = card;
  }
  revisit((before && recent().find((each) => each.card.key === card.key)) || null);
}
