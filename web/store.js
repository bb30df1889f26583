// The page's copy of what the server keeps: recent batches, and tastes. None of it is in the workflow.
import { api } from "../../scripts/api.js";

export const store = Object.assign(new EventTarget(), {
  state: { chosen: "", family: [], choices: [], tastes: {}, places: [], batches: [] },
});
const unconfirmed = new Map(); // marks that are shown already, while the server stores them
let lastChange = Promise.resolve();
let loading = null;
let queued = null;

export async function ask(route, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await api.fetchApi(`/dino-aesthetic/${route}`, options).catch(() => null);
  if (!response) throw new Error("ComfyUI is not answering, so nothing was stored. Start it, and try again.");
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? "ComfyUI could not do that. Its log says why.");
  return answer;
}

/** Resolves once the state is newer than this call. However often it is called, one request waits. */
export function refresh() {
  if (loading) {
    queued ??= loading.then(() => {
      queued = null;
      return refresh();
    });
    return queued;
  }
  loading = ask("state")
    .then((state) => (store.state = state), () => {}) // a server that comes back says so
    .then(() => {
      loading = null;
      announce();
    });
  return loading;
}

/** One at a time, so that a click and the click that takes it back arrive in that order. */
export function change(route, body) {
  const answer = lastChange.then(() => ask(route, body));
  lastChange = answer.catch(() => {});
  return answer.finally(refresh);
}

/** 1 for a favourite, -1 for a dislike, and otherwise 0. */
export function markOf(taste, picture) {
  const mark =
    unconfirmed.get(`${taste}/${picture}`) ??
    store.state.tastes[taste]?.clicks.find((click) => click.picture === picture);
  return mark?.value ?? 0;
}

export async function setMark(batch, tile, value, tiles) {
  const key = `${batch.taste}/${tile.picture}`;
  const mark = { value };
  unconfirmed.set(key, mark);
  announce();
  try {
    const among = tiles.map((each) => each.index);
    await change("mark", { batch: batch.id, image: tile.index, value, among, taste: batch.taste });
  } finally {
    if (unconfirmed.get(key) === mark) unconfirmed.delete(key);
    announce();
  }
}

export function announce() {
  store.dispatchEvent(new Event("change"));
}

export function follow() {
  api.addEventListener("dino-aesthetic.changed", refresh);
  api.addEventListener("reconnected", refresh);
  return refresh();
}
