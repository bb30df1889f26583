// Only what is in view exists in the page, so its size doesn't follow the number of images.
"use strict";
const CARD_WIDTH = 208, CARD_PITCH = 216, MARGINS = 48;
const SPARE = 1; // lines and cards made beyond each edge, so that the keyboard can reach them
const SHORTEST_PART = 8; // characters of a text that are shown before it may be cut

const byId = (id) => document.getElementById(id);
const shelves = JSON.parse(byId("data").textContent);
const cards = shelves.flatMap((shelf) => shelf.cards);
const titles = shelves.map((shelf) => shelf.title).sort();
const sharedWithNext = titles.slice(1).map((next, at) => sharedLength(titles[at], next));
const viewer = byId("viewer"), minimum = byId("minimum"), header = document.querySelector("header");
let shown = [], lines = [], drawn = new Map(), width = 0, columns = 0, lineHeight = 0, viewed = null, remembering = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // strings become text, never markup
  return made;
}

const signed = (value, digits = 3) => (value < 0 ? "" : "+") + value.toFixed(digits);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (card) => card.path.split("/").pop();
const scoreOf = (card) => (card.problem ? "failed" : signed(card.score));
const standingOf = (card) => card.problem ?? ("percentile" in card ? `percentile ${card.percentile}` : "");
// A Mac writes an accent, or a part of a Korean syllable, as a character of its own.
const searchable = (text) => text.toUpperCase().normalize("NFKC");

// A text that is shortened before each of `starts`, and not only at its end, when it doesn't fit.
function parted(tag, text, starts) {
  const cuts = [0];
  for (const start of starts) if (start - cuts.at(-1) >= SHORTEST_PART) cuts.push(start);
  const parts = cuts.map((cut, at) => element("span", {}, text.slice(cut, cuts[at + 1]).replace(/\s/g, " ")));
  return element(tag, { className: "parted" }, ...parts);
}

function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

// Where the words begin at which this title parts from the others.
// In sorted order, two titles share as much as the least that any neighbours between them do.
function forksOf(title) {
  const at = titles.indexOf(title), forks = [];
  for (const outwards of [sharedWithNext.slice(0, at).reverse(), sharedWithNext.slice(at)]) {
    let least = title.length;
    for (const length of outwards) if (length < least) forks.push((least = length));
  }
  return forks.sort((a, b) => a - b).map((length) => title.slice(0, length).search(/[^\s/]{0,6}$/u));
}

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
  const place = start + column, card = shelf.shown[place], name = nameOf(card);
  const numbers = [...name.matchAll(/\d{3,}|\d+(?=\D*$)/g)].map((match) => match.index);
  const button = element(
    "button",
    { className: "card", id: `card-${shelf.number}-${place}`, title: card.path, onclick: () => view(shelf, place) },
    element("img", { src: card.preview ?? card.url ?? "", alt: name, decoding: "async" }),
    element("b", {}, scoreOf(card)),
    element("span", {}, standingOf(card)),
    parted("small", name, numbers),
    element("small", {}, card.outcome ?? ""),
  );
  button.classList.toggle("picked", Boolean(card.kept));
  button.classList.toggle("failed", Boolean(card.problem));
  Object.assign(button.style, { left: `${column * CARD_PITCH}px`, width: `${CARD_WIDTH}px` });
  return button;
}

function makeHeading(shelf) {
  const title = Object.assign(parted("bdi", shelf.title, forksOf(shelf.title)), { title: shelf.title });
  const heading = element("h2", {}, title, element("span", {}, counted(shelf.shown.length, "image")));
  if (shelf.shown.length > columns && shown.length > 1) {
    const onclick = () => {
      shelf.unfolded = !shelf.unfolded;
      layOut();
    };
    heading.append(element("button", { id: `fold-${shelf.number}`, onclick }, shelf.unfolded ? "One row" : "Show all"));
  }
  return heading;
}

function makeLine(place) {
  const { shelf, start, count } = lines[place], existing = new Map();
  const track = element("div", {}), strip = element("div", { className: "strip" }, track);
  const section = element("section", {}, start ? element("h2", {}) : makeHeading(shelf), strip);
  section.style.top = `${place * lineHeight}px`;
  track.style.width = `${count * CARD_PITCH}px`;
  const drawCards = (left) =>
    drawRange(track, existing, count, CARD_PITCH, left, innerWidth, (at) => makeCard(shelf, start, at));
  strip.onscroll = () => {
    if (!strip.isConnected) return;
    drawCards((shelf.left = strip.scrollLeft));
    remember();
  };
  const left = count > columns ? shelf.left : 0;
  drawCards(left);
  if (left) queueMicrotask(() => (strip.scrollLeft = left)); // it can scroll only once it is in the page
  return section;
}

function draw() {
  drawRange(byId("shelves"), drawn, lines.length, lineHeight, scrollY, innerHeight, makeLine);
  remember();
}

const lineOf = (shelf, place) => lines.findLastIndex((line) => line.shelf === shelf && line.start <= place);

// A shelf is one line that scrolls sideways, or as many as it needs if it is unfolded or alone.
// What was at the top of the window stays there, and what had the focus keeps it.
function layOut() {
  const top = lines[Math.floor(scrollY / lineHeight)], past = scrollY % lineHeight, focused = document.activeElement.id;
  width = innerWidth;
  columns = Math.max(1, Math.floor((width - MARGINS) / CARD_PITCH));
  lineHeight = parseInt(getComputedStyle(document.body).getPropertyValue("--line"));
  lines = [];
  for (const shelf of shown) {
    const total = shelf.shown.length, length = shelf.unfolded || shown.length === 1 ? columns : total;
    for (let start = 0; start < total; start += length) {
      lines.push({ shelf, start, count: Math.min(length, total - start) });
    }
  }
  byId("shelves").style.height = `${lines.length * lineHeight}px`;
  if (top) scrollTo(0, lineOf(top.shelf, top.start) * lineHeight + past);
  byId("shelves").replaceChildren();
  drawn = new Map();
  draw();
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

function filter() {
  const words = searchable(byId("search").value).split(/\s+/).filter(Boolean);
  const least = minimum.valueAsNumber > Number(minimum.min) ? minimum.valueAsNumber : null;
  const picksOnly = byId("picks").checked;
  for (const shelf of shelves) {
    const missing = words.filter((word) => !shelf.words.includes(word));
    shelf.shown = shelf.cards.filter(
      (card) =>
        (least === null || card.score >= least) &&
        (!picksOnly || card.kept) &&
        missing.every((word) => card.words.includes(word)),
    );
  }
  shown = shelves.filter((shelf) => shelf.shown.length);
  const total = shown.reduce((sum, shelf) => sum + shelf.shown.length, 0);
  byId("least").value = least === null ? "any" : signed(least, 2);
  byId("count").textContent = `${total.toLocaleString("en")} of ${counted(cards.length, "image")}, in ${counted(shown.length, "row")}`;
  byId("nothing").hidden = total > 0;
  lines = [];
  layOut();
}

function filterAnew() {
  for (const shelf of shelves) shelf.left = 0;
  scrollTo(0, 0);
  filter();
}

function setControls({ search = "", least = minimum.min, picks = false }) {
  byId("search").value = search;
  minimum.value = least;
  byId("picks").checked = picks && !byId("picks-label").hidden;
}

// For Back, Forward and Reload. It waits for a pause, since browsers limit how often this may be done.
function remember() {
  clearTimeout(remembering);
  remembering = setTimeout(() => {
    const moved = shelves.filter((shelf) => shelf.unfolded || shelf.left);
    const state = {
      search: byId("search").value,
      least: minimum.value === minimum.min ? undefined : minimum.value,
      picks: byId("picks").checked,
      rows: new Map(moved.map(({ title, unfolded, left }) => [title, { unfolded, left }])),
    };
    history.replaceState(state, "");
  }, 100);
}

function view(shelf, place) {
  const card = shelf.shown[place];
  if (!card) return;
  viewed = { shelf, place };
  const terms = Object.entries(card.terms ?? {}).map(([name, part]) => `${name} ${signed(part)}`);
  const facts = [`${place + 1} of ${shelf.shown.length}`, scoreOf(card), ...terms, standingOf(card)];
  byId("facts").textContent = [...facts, card.seed && `seed ${card.seed}`, card.outcome].filter(Boolean).join("\n");
  byId("prompt").textContent = card.prompt ?? shelf.title;
  Object.assign(byId("full"), { src: card.preview ?? card.url ?? "", alt: nameOf(card) });
  byId("file").textContent = card.path;
  if (card.url) byId("file").href = card.url;
  else byId("file").removeAttribute("href");
  // Not `disabled`, which would drop the focus.
  byId("previous").ariaDisabled = place === 0;
  byId("next").ariaDisabled = place === shelf.shown.length - 1;
  if (!viewer.open) viewer.showModal();
}

const step = (by) => view(viewed.shelf, viewed.place + by);
const within = (value, low, high) => Math.max(low, Math.min(value, high));

// Scrolls as little as will bring the card into view, and gives it the focus.
function reveal({ shelf, place }) {
  const line = lineOf(shelf, place), top = line * lineHeight, left = (place - lines[line].start) * CARD_PITCH;
  scrollTo(0, Math.min(top, Math.max(scrollY, top + lineHeight + header.offsetHeight - innerHeight)));
  shelf.left = within(shelf.left, left + CARD_PITCH + MARGINS - innerWidth, left);
  layOut();
  byId(`card-${shelf.number}-${place}`).focus({ preventScroll: true });
}

const earlier = history.state ?? {};
let low = Infinity, high = -Infinity;
shelves.forEach((shelf, number) => {
  Object.assign(shelf, { number, words: searchable(shelf.title), left: 0 }, earlier.rows?.get(shelf.title));
});
for (const card of cards) {
  card.words = searchable([card.path, card.prompt, card.seed, card.outcome, card.problem && `failed ${card.problem}`].join(" "));
  if (!card.problem) [low, high] = [Math.min(low, card.score), Math.max(high, card.score)];
}
// Through whole thousandths, since 0.29 * 100 is less than 29.
const hundredths = (score) => Math.floor(Math.round(score * 1000) / 10);
// One step below the lowest score means "any", which shows failed images too.
const [min, max] = low <= high ? [hundredths(low) - 1, hundredths(high)] : [0, 0];
Object.assign(minimum, { min: min / 100, max: max / 100 });
byId("picks-label").hidden = !cards.some((card) => card.outcome);
setControls(earlier);

header.oninput = filterAnew;
byId("clear").onclick = () => {
  setControls({});
  filterAnew();
  byId("search").focus();
};
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("full").onclick = byId("close").onclick = () => viewer.close();
viewer.onclose = () => reveal(viewed);
addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  // With Alt or Command, these are the browser's Back and Forward.
  if (by && viewer.open && !event.altKey && !event.metaKey) step(by);
});
addEventListener("scroll", draw);
// A phone changes the height as it scrolls, which must not stop the scrolling.
addEventListener("resize", () => (innerWidth === width ? draw() : layOut()));
filter();
