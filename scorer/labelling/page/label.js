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
let turn = null; // null while a pair is on its way, so that no choice lands on unseen images

function picture(image, size) {
  return Object.assign(new Image(), { src: `image/${size}/${image.id}`, alt: image.name, title: image.name });
}

async function show(state) {
  // Both are decoded first, and then swap in together without a flash.
  const pictures = state.pair.map((image) => picture(image, "large"));
  await Promise.allSettled(pictures.map((each) => each.decode()));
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

document.addEventListener("keydown", (event) => {
  const label = KEYS[event.key.toLowerCase()];
  const shortcut = event.altKey || ((event.ctrlKey || event.metaKey) && label !== "undo");
  if (!label || shortcut) return;
  event.preventDefault();
  if (!event.repeat) choose(label);
});
document.querySelectorAll("[data-label]").forEach((button) => {
  button.addEventListener("click", () => {
    button.blur();
    choose(button.dataset.label);
  });
});
ask("state").then(show, complain);
