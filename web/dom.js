/** Makes an element. Children that are strings become text, never markup; false ones are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** A button whose label is also its tooltip. */
export function button(className, label, onclick, ...children) {
  return element("button", { type: "button", className, title: label, ariaLabel: label, onclick }, ...children);
}

export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function clockTime(seconds) {
  const date = new Date(1000 * seconds);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "short" });
}

export async function copyText(text, near) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A ComfyUI on another machine is served without HTTPS, and so has no clipboard object.
  const field = near.parentElement.appendChild(element("textarea", { value: text }));
  field.select();
  document.execCommand("copy");
  field.remove();
}
