// One batch as a grid of images to click, on a node or in the sidebar.
import { api } from "../../scripts/api.js";
import { badgeOf, captionOf, fateOf } from "./caption.js";
import { button, counted, element } from "./dom.js";
import { ask, markOf, setMark, store } from "./store.js";
import { openViewer } from "./viewer.js";

// Milliseconds without clicks after images move: about a reaction time, so that none lands on an unseen one.
const PAUSE = 400;
// In pixels: the narrowest tile that holds a long seed, the lowest picture worth judging, and the gap.
const NARROWEST = 150, LOWEST = 100, GAP = 6;

export class Gallery {
  batch = null; // as the store lists it
  #shown = null; // its tiles and words
  #wanted = "";
  #error = "";
  #timer = 0;
  #note = element("p", { className: "dino-note" }, "Run the workflow, then click the image that you like best.");
  #grid = element("div", { className: "dino-grid" });
  #footer = element("p", { className: "dino-footer", role: "status" });
  element = element("div", { className: "dino-gallery" }, this.#note, this.#grid, this.#footer);

  /** With `fitted`, the tiles are sized to the room that there is. Otherwise it takes what they need. */
  constructor(fitted) {
    this.fitted = fitted;
    if (fitted) new ResizeObserver(() => this.#fit()).observe(this.#grid);
  }

  /** Without a batch, it keeps the one that it has, which has then expired. */
  async show(batch) {
    const wanted = batch ? `${batch.id} ${batch.version}` : this.#wanted;
    if (wanted !== this.#wanted) {
      this.#wanted = wanted;
      const shown = await ask("batch", { batch: batch.id }).catch(() => null);
      if (this.#wanted !== wanted) return;
      if (shown) this.#build(batch, shown);
      else this.#wanted = "";
    }
    if (this.batch) this.#showMarks();
  }

  pause() {
    const allow = (allowed) => {
      for (const each of this.#grid.querySelectorAll("figure:not(.dino-failed) [aria-pressed]")) each.disabled = !allowed;
    };
    allow(false);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => allow(true), PAUSE);
  }

  #build(batch, shown) {
    this.batch = batch;
    this.#shown = shown;
    this.#error = "";
    if (this.element.dataset.batch !== batch.id) this.#grid.scrollTop = 0;
    this.element.dataset.batch = batch.id;
    this.#note.textContent = shown.note;
    this.#grid.replaceChildren(...shown.tiles.map((tile, place) => this.#figure(tile, place)));
    this.pause();
    if (this.fitted) this.#fit();
  }

  #figure(tile, place) {
    const marker = (className, label, value, ...children) => {
      // A double click is one click, not a mark and its undoing.
      const made = button(className, label, (event) => event.detail < 2 && this.#toggle(tile, value), ...children);
      return Object.assign(made, { ariaPressed: false, disabled: true });
    };
    const [width, height] = tile.size;
    const image = element("img", { loading: "lazy", src: api.apiURL(tile.small), width, height, alt: "", draggable: false });
    const enlarge = () => openViewer(this.batch, this.#shown.tiles, place);
    const figure = element(
      "figure",
      {},
      element(
        "div",
        { className: "dino-frame" },
        marker("dino-like", "Favourite. Click again to take it back", 1, image, element("span", { className: "dino-star" }, "★")),
        badgeOf(tile),
        marker("dino-dislike", "Dislike. Click again to take it back", -1, "✕"),
        button("dino-enlarge", "Open at full size", enlarge, element("i", { className: "pi pi-search-plus" })),
      ),
      captionOf(tile),
    );
    if (fateOf(tile)) figure.classList.add(`dino-${fateOf(tile)}`);
    figure.dataset.index = tile.index;
    return figure;
  }

  async #toggle(tile, value) {
    this.#error = "";
    try {
      await setMark(this.batch, tile, markOf(this.batch.taste, tile.picture) === value ? 0 : value, this.#shown.tiles);
    } catch (error) {
      this.#error = error.message;
    }
    this.#showMarks();
  }

  #showMarks() {
    const listed = store.state.batches.find((each) => each.id === this.batch.id);
    this.batch = listed ?? this.batch;
    this.#shown.tiles.forEach((tile, place) => {
      const figure = this.#grid.children[place];
      const mark = markOf(this.batch.taste, tile.picture);
      figure.dataset.mark = mark;
      figure.querySelector(".dino-like").ariaPressed = mark === 1;
      figure.querySelector(".dino-dislike").ariaPressed = mark === -1;
    });
    const taste = store.state.tastes[this.batch.taste];
    const error = this.#error || taste?.error;
    const usual = listed
      ? `Clicks teach “${this.batch.taste}” (${counted(taste.picks, "pick")}). ${this.#shown.ranked_by}`
      : "This batch has expired. Run the workflow for another.";
    this.#footer.textContent = error || usual;
    this.#footer.classList.toggle("dino-error", Boolean(error));
  }

  /** The columns that give the largest pictures with all in view; if none does, the grid scrolls. */
  #fit() {
    const { offsetWidth: width, clientHeight: height } = this.#grid;
    const tiles = this.#shown?.tiles;
    if (!tiles || !width) return;
    const shape = tiles[0].size[1] / tiles[0].size[0];
    const most = Math.max(1, Math.min(tiles.length, Math.floor((width + GAP) / (NARROWEST + GAP))));
    const whole = (columns) => shape * ((width + GAP) / columns - GAP);
    let best = { picture: 0 };
    for (let columns = most; columns >= 1; columns--) {
      this.#grid.style.setProperty("--columns", columns);
      const caption = Math.max(...[...this.#grid.querySelectorAll("figcaption")].map((each) => each.offsetHeight));
      const rows = Math.ceil(tiles.length / columns);
      const room = (height + GAP) / rows - GAP - caption - 5; // and the tile's borders
      const picture = Math.min(whole(columns), room);
      if (room >= LOWEST && picture > best.picture) best = { columns, picture };
    }
    if (!best.picture) best = { columns: most, picture: Math.min(whole(most), 1.5 * LOWEST) };
    this.#grid.style.setProperty("--columns", best.columns);
    this.#grid.style.setProperty("--picture", `${Math.floor(best.picture)}px`);
  }
}
