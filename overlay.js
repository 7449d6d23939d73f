// The overlay: what the person sees of the agent, and their STOP, Resume and Allow once.
// It runs in an isolated world of each page in the agent's tabs. Only the copy in meteordroid.ts ever runs: after a
// change here, run `deno task embed`.
//
// A strict CSP forbids `innerHTML` and `<style>`, so it is built from elements and an adopted style sheet. It lives
// in a closed shadow root, as a popover: the top layer is above every z-index and outside every transform.

// @ts-check
/// <reference lib="dom" />

/**
 * @typedef {{ x: number, y: number }} Point
 * @typedef {{ reason?: string, allowable: boolean, refused?: Point }} State A `reason` means paused.
 * @typedef {ReturnType<typeof buildOverlay>} Parts
 * @typedef {object} Options
 * @property {string} marker Put before the tab's title; empty in a borrowed tab.
 * @property {(notice: { type: string }) => void} notify Tells the server.
 * @property {(point: Point) => Element | undefined} elementAt The page's element there, through shadow roots.
 * @property {(el: Element | undefined) => Element[]} lineage An element and its ancestors, through shadow roots.
 * @property {() => void} onRewrite Called when the page may have dropped every listener.
 */

const OVERLAY_STYLE = `
  :host { all: initial !important; display: contents !important; interactivity: auto !important }
  * { box-sizing: border-box }
  [hidden], .layer::backdrop { display: none !important }
  .layer {
    position: fixed; inset: 0 auto auto 0; width: 0; height: 0; margin: 0; padding: 0; border: 0; overflow: visible;
    background: none; color: #f4f6fb; direction: ltr; pointer-events: none; user-select: none;
    font: 500 13px/1.4 system-ui, sans-serif;
  }
  .dock { position: fixed; display: flex; flex-direction: column; align-items: flex-end; gap: 8px; width: max-content }
  .pill, .card, .label { background: #151a26; border: 1px solid #ffffff38; will-change: transform }
  .pill, .card { box-shadow: 0 4px 14px #0006 }
  .pill {
    position: relative; display: flex; align-items: center; gap: 10px; height: 52px; padding: 0 7px 0 18px;
    border-radius: 26px; font-weight: 600; white-space: nowrap; pointer-events: auto; cursor: grab; touch-action: none;
  }
  .dot { width: 10px; height: 10px; border-radius: 50%; background: #4ade80; animation: pulse 1.6s steps(8) infinite }
  .flash { position: absolute; inset: -4px; border: 3px solid #fbbf24; border-radius: 30px; opacity: 0; pointer-events: none; will-change: opacity }
  .label {
    max-width: min(340px, 80vw); padding: 6px 12px; border-radius: 10px;
    overflow: hidden; text-overflow: ellipsis; white-space: nowrap;
  }
  .label:empty { position: absolute; opacity: 0 }
  .card { width: min(340px, 100vw - 32px); padding: 14px 16px; border-radius: 16px; border-color: #fbbf24; pointer-events: auto }
  .heading { color: #fbbf24; font-size: 11px; font-weight: 700; letter-spacing: .08em }
  .reason { margin: 4px 0 12px; max-height: 40vh; overflow: hidden; font-size: 14px; overflow-wrap: anywhere }
  .buttons { display: flex; gap: 8px }
  button {
    flex: 1; height: 38px; padding: 0 22px; border: 0; border-radius: 19px; color: #fff; font: inherit; font-size: 14px;
    font-weight: 700; white-space: nowrap; cursor: pointer;
  }
  button:hover { filter: brightness(1.15) }
  .stop { background: #dc2626; letter-spacing: .08em }
  .resume { background: #2563eb }
  .allow { background: #fbbf24; color: #1c1400 }
  .paused .pill { padding-right: 20px }
  .paused .dot { background: #fbbf24; animation: none }
  .cursor {
    position: fixed; top: -2px; left: -3px; width: 24px; height: 24px; fill: #3b82f6; stroke: #fff; stroke-width: 1.5;
    stroke-linejoin: round; transition: transform .18s ease-out; will-change: transform;
  }
  .cursor.type { fill: #f97316 }
  .cursor.click { fill: #ef4444 }
  @keyframes pulse { 50% { opacity: .3 } }
  @media (prefers-reduced-motion: reduce) { * { animation: none !important; transition: none !important } }
  @media print { .layer { display: none } }
`;

const LABEL_MS = 1800;
const MARGIN = 16;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
function element(tag, attributes, ...children) {
  const namespace = /^(svg|path)$/.test(tag) ? "2000/svg" : "1999/xhtml";
  const el = /** @type {HTMLElement} */ (document.createElementNS("http://www.w3.org/" + namespace, tag));
  for (const [name, value] of Object.entries(attributes)) el.setAttribute(name, value);
  el.append(...children);
  return el;
}

function buildOverlay() {
  /** @type {(name: string, text: string) => HTMLElement} */
  const button = (name, text) => element("button", { class: name, type: "button", tabindex: "-1" }, text);
  const buttons = {
    stop: button("stop", "STOP"),
    resume: button("resume", "Resume"),
    allow: button("allow", "Allow once"),
  };
  const label = element("div", { class: "label", role: "status" });
  const reason = element("div", { class: "reason" });
  const heading = element("div", { class: "heading" }, "YOUR TURN");
  const answers = element("div", { class: "buttons" }, buttons.allow, buttons.resume);
  const card = element("div", { class: "card", role: "alert" }, heading, reason, answers);
  const status = element("span", {});
  const flash = element("span", { class: "flash" });
  // The pill stays below the card, so that a double click on STOP cannot land on Resume.
  const pill = element("div", { class: "pill" }, flash, element("span", { class: "dot" }), status, buttons.stop);
  const dock = element("div", { class: "dock", role: "region", "aria-label": "MeteorDroid" }, label, card, pill);
  const arrow = element("path", { d: "M3 2v17l5-4.4 3.2 7 3-1.4-3.1-6.8h6.4z" });
  const cursor = element("svg", { class: "cursor", viewBox: "0 0 24 24", "aria-hidden": "true", hidden: "" }, arrow);
  const layer = element("div", { class: "layer", popover: "manual" }, dock, cursor);
  const host = element("meteordroid-overlay", {});
  const root = host.attachShadow({ mode: "closed" });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(OVERLAY_STYLE);
  root.adoptedStyleSheets = [sheet];
  root.append(layer);
  return { host, root, layer, dock, pill, card, label, reason, status, flash, cursor, buttons };
}

/**
 * Keeps the marker before the title, whatever the page makes of it.
 * @param {string} marker
 */
function markTitle(marker) {
  if (!marker || document.readyState === "loading" || !document.head) return;
  const marked = (marker + " " + document.title.replace(marker, "")).replace(/\s+/g, " ").trim();
  if (document.title !== marked) document.title = marked;
}

/**
 * Puts the overlay into the document and on top. A modal dialog makes all else inert, so the overlay moves into it.
 * @param {Parts} parts
 * @param {Options} options
 * @param {boolean} raise Something has joined the top layer since.
 */
function keepOnTop({ host, layer, pill }, { elementAt, lineage }, raise) {
  const { x, y, width, height } = pill.getBoundingClientRect();
  const centre = { x: x + width / 2, y: y + height / 2 };
  const chain = width ? lineage(elementAt(centre)) : [];
  const modal = chain.find((el) => el.matches("dialog:modal")) ?? [...document.querySelectorAll("dialog:modal")].pop();
  const parent = modal ?? document.documentElement;
  if (!parent) return;
  for (const name of host.getAttributeNames()) host.removeAttribute(name);
  if (host.parentNode !== parent) parent.append(host);
  const scope = /** @type {Document | ShadowRoot} */ (host.getRootNode());
  const covered = width > 0 && scope.elementFromPoint(centre.x, centre.y) !== host;
  if (raise || covered) layer.togglePopover(false);
  layer.togglePopover(true);
}

/**
 * Takes the person's presses at the window, before any listener of the page, and lets them drag the pill.
 * @param {Parts} parts
 * @param {{ isAgents(point: Point): boolean, press(button: string): void, drag(by: Point): void }} handlers
 * @returns {(event: Event) => void}
 */
function pointerHandler({ root, dock, buttons }, { isAgents, press, drag }) {
  /** @type {string | undefined} */
  let pressed;
  /** @type {Point | undefined} */
  let grip;
  return (event) => {
    if (!event.isTrusted || !(event instanceof MouseEvent)) return;
    const point = { x: event.clientX, y: event.clientY };
    if (event.type === "pointermove") {
      if (grip && event.buttons) drag({ x: point.x - grip.x, y: point.y - grip.y });
      grip &&= event.buttons ? point : undefined;
      return;
    }
    const hit = root.elementFromPoint(point.x, point.y);
    if (!dock.contains(hit)) return;
    // The focus stays where it is, so that no key can reach a button, and the page sees no click outside its menus.
    event.preventDefault();
    event.stopImmediatePropagation();
    if (isAgents(point) || event.button !== 0) return;
    const button = Object.entries(buttons).find(([, el]) => el === hit)?.[0];
    if (event.type === "pointerdown") [pressed, grip] = [button, button ? undefined : point];
    // STOP acts on the press, and once. The others wait for a whole click. A screen reader's has no press before it.
    const isPress = event.type === "pointerdown" && button === "stop";
    const isClick = event.type === "click" && (!event.detail || (pressed === button) !== (button === "stop"));
    if (button && (isPress || isClick)) press(button);
  };
}

/**
 * The dock's place: where the person put it, or aside while it would cover the point at which the agent works.
 * @param {Parts} parts
 * @param {Point} offset From the bottom right corner.
 * @param {Point} [avoid]
 */
function placeDock({ dock, pill, card }, offset, avoid) {
  const { offsetWidth: width, offsetHeight: height } = card.hidden ? pill : dock;
  offset.x = Math.max(0, Math.min(offset.x, innerWidth - width));
  offset.y = Math.max(0, Math.min(offset.y, innerHeight - height));
  const [right, bottom] = [innerWidth - offset.x, innerHeight - offset.y];
  // The margins allow for a scroll bar.
  const covers = avoid && avoid.x > right - width - 2 * MARGIN && avoid.x < right + MARGIN &&
    avoid.y > bottom - height - 2 * MARGIN && avoid.y < bottom + MARGIN;
  const across = innerWidth - offset.x - width - MARGIN;
  const goesAcross = covers && Math.abs(across - offset.x) > width + 3 * MARGIN;
  const step = (bottom > innerHeight / 2 ? 1 : -1) * (height + 3 * MARGIN);
  dock.style.right = (goesAcross ? across : offset.x) + "px";
  dock.style.bottom = (covers && !goesAcross ? offset.y + step : offset.y) + "px";
}

/**
 * Keeps the overlay on top, its listeners in place and the title marked, whatever the page does.
 * @param {Parts} parts
 * @param {Options} options
 * @param {(event: Event) => void} onPointer
 * @param {() => boolean} isWanted
 */
function keepInPlace(parts, options, onPointer, isWanted) {
  /** @param {unknown} [cause] */
  const maintain = (cause) => {
    markTitle(options.marker);
    if (document.head) observer.observe(document.head, { childList: true, subtree: true, characterData: true });
    if (!isWanted() || !document.documentElement) return;
    observer.observe(document.documentElement, { childList: true });
    const isTitle = Array.isArray(cause) && cause.every((record) => document.head?.contains(record.target));
    if (!isTitle) keepOnTop(parts, options, cause instanceof Event && /toggle|fullscreen/.test(cause.type));
  };
  const pointerEvents = "pointerdown pointermove pointerup mousedown mouseup click dblclick".split(" ");
  const pageEvents = "toggle close fullscreenchange DOMContentLoaded".split(" ");
  /** @param {"addEventListener" | "removeEventListener"} change */
  const listeners = (change) => {
    for (const type of pointerEvents) globalThis[change](type, onPointer, true);
    for (const type of pageEvents) globalThis[change](type, maintain, true);
  };
  const observer = new MutationObserver((records) => {
    if (records.some((record) => record.target === document)) {
      listeners("addEventListener");
      options.onRewrite();
    }
    maintain(records);
  });
  listeners("addEventListener");
  observer.observe(document, { childList: true });
  observer.observe(parts.host, { attributes: true });
  // A dialog inside a shadow root opens without any event that reaches the window.
  const watchdog = setInterval(maintain, 400);
  const stop = () => {
    clearInterval(watchdog);
    observer.disconnect();
    listeners("removeEventListener");
  };
  return { maintain, stop };
}

/** @param {Options} options */
// deno-lint-ignore no-unused-vars
function createOverlay(options) {
  const parts = buildOverlay();
  const { host, layer, label, cursor, buttons } = parts;
  const offset = { x: MARGIN, y: MARGIN };
  /** @type {{ point?: Point, at: number }} */
  let agent = { at: 0 };
  /** @type {State | undefined} Nothing is drawn until the server has said what is true. */
  let state;
  /** @type {ReturnType<typeof setTimeout>[]} */
  let timers = [];

  const onPointer = pointerHandler(parts, {
    isAgents: ({ x, y }) =>
      Date.now() - agent.at < 1000 && !!agent.point && Math.hypot(x - agent.point.x, y - agent.point.y) < 2,
    press: (type) => options.notify({ type }),
    drag(by) {
      // From where it is now, which may be aside.
      const { right, bottom } = parts.dock.style;
      placeDock(parts, Object.assign(offset, { x: parseFloat(right) - by.x, y: parseFloat(bottom) - by.y }));
    },
  });
  const keeper = keepInPlace(parts, options, onPointer, () => state !== undefined);

  return {
    host,
    isShowing: () => layer.matches(":popover-open"),
    /** @param {State} next */
    show(next) {
      state = next;
      const paused = next.reason !== undefined;
      layer.classList.toggle("paused", paused);
      parts.status.textContent = paused ? "MeteorDroid is paused" : "MeteorDroid";
      parts.reason.textContent = next.reason ?? "";
      parts.card.hidden = !paused;
      buttons.stop.hidden = paused;
      buttons.allow.hidden = !next.allowable;
      if (paused) cursor.setAttribute("hidden", "");
      parts.dock.style.right ||= parts.dock.style.bottom = MARGIN + "px";
      keeper.maintain();
      // The person may want to press the refused control themselves, and must not hit "Allow once" in its place.
      if (paused) placeDock(parts, offset, next.refused);
    },
    /**
     * Names an action and moves the cursor there. The action does not wait for the cursor.
     * @param {string} text
     * @param {string} kind "click", "type" or anything else.
     * @param {Point} [point]
     */
    announce(text, kind, point) {
      timers.forEach(clearTimeout);
      timers = [
        setTimeout(() => label.textContent = "", LABEL_MS),
        setTimeout(() => cursor.classList.value = "cursor", 600),
      ];
      if (point) {
        agent = { point, at: Date.now() };
        placeDock(parts, offset, point);
        cursor.removeAttribute("hidden");
        cursor.style.transform = "translate(" + point.x + "px, " + point.y + "px)";
      }
      label.textContent = text;
      cursor.classList.value = "cursor " + kind;
      const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
      parts.flash.animate({ opacity: [1, 0] }, { duration: 600, easing: still ? "steps(1)" : "steps(6)" });
    },
    /** @param {boolean} hidden */
    conceal(hidden) {
      layer.style.opacity = hidden ? "0" : "";
    },
    remove() {
      keeper.stop();
      host.remove();
    },
  };
}
