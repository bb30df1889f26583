// Only what is in view exists in the page, so its size doesn't follow the number of images.
"use strict";
const LINE_HEIGHT = 312, CARD_WIDTH = 208, CARD_PITCH = 216, MARGINS = 48;
const SPARE = 1; // lines and cards made beyond each edge, so that the keyboard can reach them

const byId = (id) => document.getElementById(id);
const shelves = JSON.parse(byId("data").textContent);
const cards = shelves.flatMap((shelf) => shelf.cards);
const viewer = byId("viewer"), minimum = byId("minimum");
let shown = [], lines = [], drawn = new Map(), viewed = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // strings become text, never markup
  return made;
}

const columns = () => Math.max(1, Math.floor((innerWidth - MARGINS) / CARD_PITCH));
const signed = (value, digits = 3) => (value < 0 ? "" : "+") + value.toFixed(digits);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (card) => card.path.split(/[\\/]/).pop();
const scoreOf = (card) => (card.problem ? "failed" : signed(card.score));
const standingOf = (card) => card.problem ?? ("percentile" in card ? `percentile ${card.percentile}` : "");

// Keeps in `parent` the things of a long line that lie between `start` and `start + length`.
function drawRange(parent, existing, count, pitch, start, length, make) {
  const first = Math.max(0, Math.floor(start / pitch) - SPARE);
  const last = Math.min(count - 1, Math.floor((start + length) / pitch) + SPARE);
  for (const [place, node] of existing) {
    if (place < first || place > last) {
      node.remove();
      existing.delete(place);
    }
  }
  for (let place = last; place >= first; place--) {
    if (existing.has(place)) continue;
    existing.set(place, make(place));
    parent.insertBefore(existing.get(place), existing.get(place + 1) ?? null);
  }
}

function makeCard(shelf, start, column) {
  const place = start + column, card = shelf.cards[place];
  const note = [card.outcome, nameOf(card)].filter(Boolean).join(" · ");
  const button = element(
    "button",
    { className: "card", title: card.path, onclick: () => view(shelf, place) },
    element("img", { src: card.preview ?? card.url, alt: nameOf(card), decoding: "async" }),
    element("b", {}, scoreOf(card)),
    element("span", {}, standingOf(card)),
    element("small", {}, note),
  );
  button.classList.toggle("picked", Boolean(card.picked));
  button.classList.toggle("failed", Boolean(card.problem));
  Object.assign(button.style, { left: `${column * CARD_PITCH}px`, width: `${CARD_WIDTH}px` });
  return button;
}

function makeHeading(shelf) {
  const title = element("bdi", { title: shelf.title }, shelf.title);
  const heading = element("h2", {}, title, element("span", {}, counted(shelf.cards.length, "image")));
  if (shelf.cards.length > columns() && shown.length > 1) {
    const onclick = () => {
      shelf.unfolded = !shelf.unfolded;
      layOut();
    };
    heading.append(element("button", { onclick }, shelf.unfolded ? "One row" : "Show all"));
  }
  return heading;
}

function makeLine(place) {
  const { shelf, start, count } = lines[place], existing = new Map();
  const track = element("div", {}), strip = element("div", { className: "strip" }, track);
  const section = element("section", {}, start ? element("h2", {}) : makeHeading(shelf), strip);
  section.style.top = `${place * LINE_HEIGHT}px`;
  track.style.width = `${count * CARD_PITCH}px`;
  strip.onscroll = () =>
    drawRange(track, existing, count, CARD_PITCH, strip.scrollLeft, innerWidth, (at) => makeCard(shelf, start, at));
  strip.onscroll();
  return section;
}

function draw() {
  drawRange(byId("shelves"), drawn, lines.length, LINE_HEIGHT, scrollY, innerHeight, makeLine);
}

// A shelf is one line that scrolls sideways, or as many as it needs if it is unfolded or alone.
function layOut() {
  lines = [];
  for (const shelf of shown) {
    const total = shelf.cards.length, length = shelf.unfolded || shown.length === 1 ? columns() : total;
    for (let start = 0; start < total; start += length) {
      lines.push({ shelf, start, count: Math.min(length, total - start) });
    }
  }
  byId("shelves").style.height = `${lines.length * LINE_HEIGHT}px`;
  byId("shelves").replaceChildren();
  drawn = new Map();
  draw();
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const least = minimum.valueAsNumber > Number(minimum.min) ? minimum.valueAsNumber : null;
  const picksOnly = byId("picks").checked;
  shown = [];
  for (const shelf of shelves) {
    const missing = words.filter((word) => !shelf.words.includes(word));
    const passing = shelf.cards.filter(
      (card) =>
        (least === null || card.score >= least) &&
        (!picksOnly || card.picked) &&
        missing.every((word) => card.words.includes(word)),
    );
    if (passing.length) shown.push({ title: shelf.title, cards: passing });
  }
  const total = shown.reduce((sum, shelf) => sum + shelf.cards.length, 0);
  byId("least").value = least === null ? "any" : signed(least, 2);
  byId("count").textContent = `${total.toLocaleString("en")} of ${counted(cards.length, "image")}, in ${counted(shown.length, "row")}`;
  scrollTo(0, 0);
  layOut();
}

function view(shelf, place) {
  const card = shelf.cards[place];
  if (!card) return;
  viewed = { shelf, place };
  const terms = Object.entries(card.terms ?? {}).map(([name, part]) => `${name} ${signed(part)}`);
  const facts = [`${place + 1} of ${shelf.cards.length}`, scoreOf(card), ...terms, standingOf(card)];
  byId("facts").textContent = [...facts, card.seed && `seed ${card.seed}`, card.outcome].filter(Boolean).join("\n");
  byId("prompt").textContent = card.prompt ?? shelf.title;
  Object.assign(byId("full"), { src: card.preview ?? card.url, alt: nameOf(card) });
  Object.assign(byId("file"), { href: card.url, textContent: card.path });
  if (!viewer.open) viewer.showModal();
}

let low = Infinity, high = -Infinity;
for (const shelf of shelves) shelf.words = shelf.title.toLowerCase();
for (const card of cards) {
  card.words = [card.path, card.prompt, card.seed, card.outcome, card.problem && `failed ${card.problem}`].join(" ").toLowerCase();
  if (!card.problem) [low, high] = [Math.min(low, card.score), Math.max(high, card.score)];
}
// One step below the lowest score means "any", which shows failed images too.
const [min, max] = low <= high ? [Math.floor(low * 100) - 1, Math.floor(high * 100)] : [0, 0];
Object.assign(minimum, { min: min / 100, max: max / 100, value: min / 100 });
byId("picks-label").hidden = !cards.some((card) => card.outcome);

document.querySelector("header").oninput = filter;
byId("full").onclick = () => viewer.close();
viewer.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) view(viewed.shelf, viewed.place + step);
};
addEventListener("scroll", draw);
addEventListener("resize", layOut);
filter();
