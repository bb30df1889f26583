// One image at full size. It keeps the batch that it was opened on, whatever arrives meanwhile.
import { api } from "../../scripts/api.js";
import { badgeOf, captionOf } from "./caption.js";
import { button, element } from "./dom.js";
import { markOf, setMark, store } from "./store.js";

export function openViewer(batch, tiles, first) {
  let place = first;
  const image = element("img", { draggable: false, onclick: () => stage.classList.toggle("dino-actual") });
  const stage = element("div", { className: "dino-stage" }, image);
  const details = element("div", { className: "dino-details" });
  const status = element("p", { role: "status" }, `Clicks teach “${batch.taste}”.`);
  const favourite = button("dino-like", "Favourite (F)", () => toggle(1), "★ Favourite");
  const dislike = button("dino-dislike", "Dislike (X)", () => toggle(-1), "✕ Dislike");
  const bar = element(
    "footer",
    {},
    details,
    status,
    favourite,
    dislike,
    button("", "Previous (←)", () => step(-1), "←"),
    button("", "Next (→)", () => step(1), "→"),
    button("", "Close (Esc)", () => dialog.close(), "Close"),
  );
  const dialog = element("dialog", { className: "dino-viewer", tabIndex: -1 }, stage, bar);

  function showMarks() {
    const mark = markOf(batch.taste, tiles[place].picture);
    favourite.ariaPressed = mark === 1;
    dislike.ariaPressed = mark === -1;
  }

  function step(by) {
    place = (place + by + tiles.length) % tiles.length;
    const tile = tiles[place];
    Object.assign(image, { src: api.apiURL(tile.full), alt: `Image ${place + 1} of ${tiles.length}` });
    details.replaceChildren(badgeOf(tile), captionOf(tile));
    favourite.disabled = dislike.disabled = Boolean(tile.problem);
    dialog.focus(); // or the keys would go to the canvas, once the focused button is replaced
    showMarks();
  }

  function toggle(value) {
    const tile = tiles[place];
    if (tile.problem || !image.complete) return; // the last image is still what the person sees
    setMark(batch, tile, markOf(batch.taste, tile.picture) === value ? 0 : value, tiles).catch((error) => {
      Object.assign(status, { className: "dino-error", textContent: error.message });
    });
  }

  const keys = { arrowleft: () => step(-1), arrowright: () => step(1), f: () => toggle(1), x: () => toggle(-1) };
  dialog.addEventListener("keydown", (event) => {
    event.stopPropagation(); // the graph has its own uses for these keys
    const action = keys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  });
  dialog.addEventListener("close", () => {
    store.removeEventListener("change", showMarks);
    dialog.remove();
  });
  stage.addEventListener("click", (event) => event.target === stage && dialog.close());
  store.addEventListener("change", showMarks);
  document.body.appendChild(dialog).showModal();
  step(0);
}
