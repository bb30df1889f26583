"use strict";

const KEYS = {
  arrowleft: "left", a: "left",
  arrowright: "right", d: "right",
  arrowup: "both_good", w: "both_good",
  arrowdown: "both_bad", s: "both_bad",
  " ": "skip",
  z: "undo", u: "undo", backspace: "undo",
};
const TAKING_BACK = ["undo", "start_over"];
const byId = (id) => document.getElementById(id);
let shown = null;
let unseen = false; // one of the pair could not be loaded
let turn = null; // null while a pair is on its way, so that no choice lands on unseen images
let undos = 0; // asked for meanwhile

const zoomed = () => byId("pair").classList.contains("zoomed");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// The letter that was typed or, on a layout of another script, the one that an English keyboard has there.
function keyOf(event) {
  const foreign = /[^\p{ASCII}\p{Script=Latin}]/u.test(event.key);
  return (foreign ? event.code.replace("Key", "") : event.key).toLowerCase();
}

// Not `disabled`, which would drop the focus, so that the next Space would skip.
function allowTakingBack(allowed) {
  for (const label of TAKING_BACK) document.querySelector(`[data-label=${label}]`).ariaDisabled = !allowed;
}

function picture(image, size) {
  return Object.assign(new Image(), { src: `image/${size}/${image.id}`, alt: image.name, title: image.name });
}

// One whose file has just gone is left out.
function favourite(image) {
  return Object.assign(picture(image, "small"), { onerror: (event) => event.target.remove() });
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
  byId("count").textContent = counted(state.choices, "choice") + (state.skips ? `, ${state.skips} skipped` : "");
  byId("favourites").replaceChildren(...state.favourites.map(favourite));
  byId("report").textContent = state.report
    ? `${state.report} Pairs here are close calls, so expect low figures.`
    : "Nothing yet. Go with your first reaction.";
  byId("saved").textContent = state.report ? `Saved to ${state.taste}. Stop whenever you like.` : "";
  allowTakingBack(state.choices + state.skips > 0);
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
  if (turn === null) {
    if (label === "undo" && shown) undos++;
    return;
  }
  if (TAKING_BACK.includes(label) && !shown.choices && !shown.skips) return;
  if (label === "start_over" && !confirm(`Take back ${counted(shown.choices, "choice")}? This can't be undone.`)) return;
  if (unseen && !["skip", ...TAKING_BACK].includes(label)) {
    complain(new Error("An image didn't load, so that was not counted. Skip this pair, or reload the page."));
    return;
  }
  const asked = turn;
  turn = null;
  allowTakingBack(true);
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
    undos = 0; // they were meant for what has just failed, not for the choice before it
  }
  buttons.forEach((button) => button.classList.remove("pressed"));
  document.body.ariaBusy = "false";
  undos = Math.min(undos, shown.choices + shown.skips);
  if (undos) {
    undos--;
    choose("undo");
  }
}

function toggleZoom() {
  byId("zoom").ariaPressed = byId("pair").classList.toggle("zoomed");
  if (zoomed() && turn !== null) {
    byId("pair").querySelectorAll("img").forEach((image, side) => {
      if (shown.pair[side]) image.src = picture(shown.pair[side], "full").src;
    });
  }
}

byId("zoom").addEventListener("click", toggleZoom);
// Only Tab gives a button the focus, so that Space still skips after a click.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  document.activeElement.blur();
});
// Both images follow the pointer, so that the same place can be compared.
byId("pair").addEventListener("pointermove", (event) => {
  const box = event.target.closest("button")?.getBoundingClientRect();
  if (!box) return;
  const across = (event.clientX - box.left) / box.width, down = (event.clientY - box.top) / box.height;
  byId("pair").style.setProperty("--focus", `${100 * across}% ${100 * down}%`);
});
document.addEventListener("keydown", (event) => {
  const key = keyOf(event), label = KEYS[key];
  if ([" ", "enter"].includes(key) && event.target.closest("button")) {
    if (event.repeat) event.preventDefault(); // a held Enter would choose on and on
    return;
  }
  // Ctrl+Z is ours, but Ctrl+Shift+Z means redo, and the rest belong to the browser.
  const shortcut = event.altKey || ((event.ctrlKey || event.metaKey) && (key !== "z" || event.shiftKey));
  if (key === "f" && !shortcut && !event.repeat) toggleZoom();
  if (!label || shortcut) return;
  event.preventDefault();
  if (!event.repeat) choose(label);
});
document.querySelectorAll("[data-label]").forEach((button) => {
  button.addEventListener("click", (event) => {
    // The second half of a double click would land on the next pair, unseen.
    if (event.detail < 2 || button.dataset.label === "undo") choose(button.dataset.label);
  });
});
ask("state").then(show, complain);
