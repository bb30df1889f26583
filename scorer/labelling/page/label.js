"use strict";

const KEYS = {
  arrowleft: "left", a: "left",
  arrowright: "right", d: "right",
  arrowup: "both_good", w: "both_good",
  arrowdown: "both_bad", s: "both_bad",
  " ": "skip",
  z: "undo", u: "undo", backspace: "undo",
};
const byId = (id) => document.getElementById(id);
let shown = null;
let unseen = false; // one of the pair could not be loaded
let turn = null; // null while a pair is on its way, so that no choice lands on unseen images

const zoomed = () => byId("pair").classList.contains("zoomed");

function picture(image, size) {
  return Object.assign(new Image(), { src: `image/${size}/${image.id}`, alt: image.name, title: image.name });
}

async function show(state) {
  // Both are decoded first, and then swap in together without a flash.
  const pictures = state.pair.map((image) => picture(image, zoomed() ? "full" : "large"));
  const loads = await Promise.allSettled(pictures.map((each) => each.decode()));
  unseen = loads.some((load) => load.status === "rejected");
  shown = state;
  pictures.forEach((each, side) => {
    const button = byId("pair").children[side];
    each.title = "";
    button.querySelector("img").replaceWith(each);
    button.querySelector("span").textContent = each.alt;
  });
  byId("pair").hidden = !pictures.length;
  byId("done").hidden = pictures.length > 0;
  byId("folder").textContent = state.folder;
  byId("count").textContent = `${state.choices} ${state.choices === 1 ? "choice" : "choices"}`;
  byId("favourites").replaceChildren(...state.favourites.map((image) => picture(image, "small")));
  byId("report").textContent = state.report
    ? `${state.report} Pairs here are close calls, so expect low figures.`
    : "Nothing yet. Go with your first reaction.";
  byId("saved").textContent = state.report ? `Saved to ${state.taste}. Stop whenever you like.` : "";
  document.querySelector("[data-label=undo]").disabled = !state.choices;
  document.querySelector("[data-label=start_over]").disabled = !state.choices;
  turn = state.turn;
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response) throw new Error("The labelling command has stopped. Your choices are saved; run it again to go on.");
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error || "This page is out of date. Open the address that the command shows.");
  return body;
}

function complain(error) {
  byId("error").textContent = error.message;
  byId("error").hidden = false;
}

async function choose(label) {
  if (turn === null) return;
  if (label === "start_over" && !confirm(`Take back all ${shown.choices} choices? This can't be undone.`)) return;
  if (unseen && !["skip", "undo", "start_over"].includes(label)) {
    complain(new Error("An image didn't load, so that was not counted. Skip this pair, or reload the page."));
    return;
  }
  const asked = turn;
  turn = null;
  const buttons = document.querySelectorAll(`[data-label=${label}]`);
  buttons.forEach((button) => button.classList.add("pressed"));
  document.body.ariaBusy = "true";
  try {
    const body = JSON.stringify({ turn: asked, label });
    await show(await ask("choice", { method: "POST", headers: { "Content-Type": "application/json" }, body }));
    byId("error").hidden = true;
  } catch (error) {
    complain(error);
    await ask("state").then(show, () => { turn = asked; });
  }
  buttons.forEach((button) => button.classList.remove("pressed"));
  document.body.ariaBusy = "false";
}

function toggleZoom() {
  byId("zoom").ariaPressed = byId("pair").classList.toggle("zoomed");
  if (zoomed() && turn !== null) {
    byId("pair").querySelectorAll("img").forEach((image, side) => {
      if (shown.pair[side]) image.src = picture(shown.pair[side], "full").src;
    });
  }
}

byId("zoom").addEventListener("click", () => {
  byId("zoom").blur();
  toggleZoom();
});
// Both images follow the pointer, so that the same place can be compared.
byId("pair").addEventListener("pointermove", (event) => {
  const box = event.target.closest("button")?.getBoundingClientRect();
  if (!box) return;
  const across = (event.clientX - box.left) / box.width, down = (event.clientY - box.top) / box.height;
  byId("pair").style.setProperty("--focus", `${100 * across}% ${100 * down}%`);
});
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), label = KEYS[key];
  // Ctrl+Z is ours, but Ctrl+Shift+Z means redo, and the rest belong to the browser.
  const shortcut = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (key === "f" && !shortcut && !event.repeat) toggleZoom();
  if (!label || shortcut) return;
  event.preventDefault();
  if (!event.repeat) choose(label);
});
document.querySelectorAll("[data-label]").forEach((button) => {
  button.addEventListener("click", (event) => {
    button.blur();
    // The second half of a double click would land on the next pair, unseen.
    if (event.detail < 2 || button.dataset.label === "undo") choose(button.dataset.label);
  });
});
ask("state").then(show, complain);
