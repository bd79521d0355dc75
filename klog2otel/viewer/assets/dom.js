// Makes and finds elements. Text is always added as a text node, so log text is never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Replaces an element's children, leaving out those that are absent.
 * @param {HTMLElement} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

/**
 * @param {string} className
 * @param {() => void} onClick
 * @param {...Child} children
 */
export function button(className, onClick, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", onClick);
  return made;
}

/**
 * A patch of one of the colours in page.css.
 * @param {string} colour
 */
export function swatch(colour, className = "") {
  const made = element("i", className);
  made.style.setProperty("--colour", `var(--${colour})`);
  return made;
}

/**
 * Runs a change that rebuilds a container's buttons, and keeps the keyboard's place among them.
 * @param {HTMLElement} container
 * @param {() => void} rebuild
 */
export function keepingFocus(container, rebuild) {
  const buttons = () => [...container.querySelectorAll("button")];
  const place = buttons().findIndex((each) => each === document.activeElement);
  rebuild();
  buttons()[place]?.focus({ preventScroll: true });
}
