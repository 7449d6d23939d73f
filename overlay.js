// The overlay: what the person sees of the agent, their STOP, and the card on which they answer a pause.
// It runs in an isolated world of each page in the agent's tabs. Only the copy in meteordroid.ts ever runs: after a
// change here, run `deno task embed`.
//
// A strict CSP forbids `innerHTML` and `<style>`, so it is built from elements and an adopted style sheet. It lives
// in a closed shadow root, as a popover: the top layer is above every z-index and outside every transform.

// @ts-check
/// <reference lib="dom" />

/**
 * @typedef {{ x: number, y: number }} Point
 * @typedef {{ left: number, top: number, right: number, bottom: number }} Area
 * @typedef {object} Card
 * @property {string} heading
 * @property {string} [question]
 * @property {string} message
 * @property {string} [note]
 * @property {[string, string][]} facts
 * @property {string[]} offers
 * @property {number} [rows]
 * @typedef {{ card?: Card, mocks?: number }} State A `card` means paused.
 * @typedef {ReturnType<typeof buildOverlay>} Parts
 * @typedef {object} Options
 * @property {string} marker Put before the tab's title; empty in a borrowed tab.
 * @property {string} pausedMark Put before that during a pause.
 * @property {() => { control?: Area, form: Area[] }} areasInUse What the card is to leave free.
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
  .pill, .label { background: #151a26; border: 1px solid #ffffff38; will-change: transform }
  .pill, .card { box-shadow: 0 4px 14px #0006 }
  .pill {
    position: relative; display: flex; align-items: center; gap: 10px; height: 52px; padding: 0 7px 0 18px;
    border-radius: 26px; font-weight: 600; white-space: nowrap; pointer-events: auto; cursor: grab; touch-action: none;
  }
  .mocks { padding: 2px 8px; border-radius: 10px; background: #7c3aed; font-size: 11px }
  .dot { width: 10px; height: 10px; border-radius: 50%; background: #4ade80; will-change: opacity }
  .flash { position: absolute; inset: -4px; border: 3px solid #fbbf24; border-radius: 30px; opacity: 0; pointer-events: none; will-change: opacity }
  .label {
    max-width: min(340px, 80vw); padding: 6px 12px; border-radius: 10px;
    overflow: hidden; text-overflow: ellipsis; white-space: nowrap;
  }
  .list {
    width: min(380px, 100vw - 32px); max-height: min(300px, 100vh - 100px); margin: 0; padding: 10px 14px; overflow: auto;
    border: 1px solid #ffffff38; border-radius: 14px; background: #151a26; font-weight: 400; list-style: none; pointer-events: auto;
  }
  .list li { padding: 2px 0 2px 44px; text-indent: -44px; white-space: pre-wrap; overflow-wrap: anywhere }
  .list:not([hidden]) ~ .label { display: none }
  .label:empty { position: absolute; opacity: 0 }
  button {
    height: 38px; padding: 0 22px; border: 0; border-radius: 19px; color: #fff; font: inherit; font-size: 14px;
    font-weight: 700; white-space: nowrap; cursor: pointer;
  }
  button:hover { filter: brightness(1.12) }
  .pill .steps, .paused .pill .steps { padding: 0; background: none; font: inherit; cursor: inherit }
  .stop { background: #dc2626; letter-spacing: .08em }
  .cursor {
    position: fixed; top: -2px; left: -3px; width: 24px; height: 24px; fill: #3b82f6; stroke: #fff; stroke-width: 1.5;
    stroke-linejoin: round; transition: transform .18s ease-out; will-change: transform;
  }
  .cursor.type { fill: #f97316 }
  .cursor.click { fill: #ef4444 }
  .flash.lit { opacity: 1 }
  @media (prefers-reduced-motion: reduce) { .cursor { transition: none } .dot { opacity: 1 !important } }
  @media print { .layer { display: none } }
`;

/** Most documents never see a pause, so this is parsed at the first. */
const CARD_STYLE = `
  .card {
    --paper: #fff; --ink: #111827; --soft: #566072; --well: #f1f3f7; --line: #c9ced8; --amber: #92400e;
    display: flex; flex-direction: column; gap: 10px; width: min(380px, 100vw - 32px); max-height: calc(100vh - 32px);
    padding: 12px 16px; border: 2px solid #f59e0b; border-radius: 16px; background: var(--paper); color: var(--ink);
    font-weight: 400; pointer-events: auto;
  }
  @media (prefers-color-scheme: dark) {
    .card { color-scheme: dark; --paper: #151a26; --ink: #f4f6fb; --soft: #a3adc2; --well: #232a3b; --line: #485169; --amber: #fbbf24 }
  }
  .head { display: flex; align-items: center; gap: 8px; cursor: grab; touch-action: none }
  .heading { flex: 1; color: var(--amber); font-size: 15px; font-weight: 700 }
  .brand { color: var(--soft); font-size: 11px }
  .body { min-height: 0; overflow: auto; overflow-wrap: anywhere; overscroll-behavior: contain; scrollbar-width: thin }
  .question { margin-bottom: 2px; font-size: 17px; font-weight: 700; line-height: 1.3 }
  .message { font-size: 14px; font-weight: 500 }
  .held .message { color: var(--soft); font-size: 13px; font-weight: 400 }
  .note { margin-top: 6px; padding-left: 8px; border-left: 3px solid var(--line); color: var(--soft) }
  .facts { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 4px 12px; margin: 10px 0 0; align-items: baseline }
  .question:empty, .note:empty, .facts:empty { display: none }
  dt { color: var(--soft); font-size: 12px }
  dd { margin: 0; white-space: pre-wrap; unicode-bidi: isolate }
  dd.Site { font-weight: 600 }
  dd.Amount { font-size: 18px; font-weight: 700 }
  dd.Text, dd.Script, dd.Rows { grid-column: 1 / -1; padding: 6px 8px; border-radius: 8px; background: var(--well) }
  dd.Rows { max-height: 9em; overflow: auto }
  dd.Script, dd.Sends { font: 12px/1.45 ui-monospace, monospace }
  .buttons { display: flex; flex-wrap: wrap; gap: 6px 8px }
  .resume, .onward { background: #2563eb }
  .allow, .unfold { background: #fbbf24; color: #1c1400 }
  .buttons button { flex: 1; padding: 0 10px }
  .held .buttons button { flex-basis: 40% }
  .always, .all, .refuse, .held .resume { border: 1px solid var(--line); background: var(--well); color: var(--ink) }
  .buttons .trust, .fold { height: 22px; padding: 0 6px; background: none; color: var(--soft); font-size: 12px; font-weight: 400 }
  .held .buttons .resume { font-size: 12px; font-weight: 500 }
  .held .buttons .trust { flex-basis: 100%; text-decoration: underline }
  .fold { border: 1px solid var(--line) }
  .compact .card { gap: 5px; width: min(640px, 100vw - 12px); max-height: max(124px, 33vh); padding: 6px 10px; border-radius: 12px }
  .compact .question { order: -2; margin: 0 }
  .compact .heading, .compact .question, .compact .message, .compact dd.Amount { font-size: 13px }
  .compact .body { display: flex; flex-direction: column }
  .compact .facts { display: block; order: -1; margin: 0; font-size: 12px }
  .compact dt, .compact dd:not(.Script, .Text, .Rows) { display: inline; margin-right: 5px }
  .compact dd::after { content: " " }
  .compact .buttons { flex-wrap: nowrap; gap: 5px; align-items: center }
  .layer.compact .buttons button { flex: 1 1 auto; height: 28px; padding: 0 6px; font-size: 12px }
  .layer.compact .buttons .resume { min-width: 0; overflow: hidden; text-overflow: ellipsis }
  .layer.compact .buttons .trust { flex: 0 1 auto; font-size: 11px; overflow: hidden; text-overflow: ellipsis }
  .paused .pill { height: 38px; gap: 6px; padding: 0 4px 0 12px }
  .paused .pill button { height: 28px; padding: 0 12px; font-size: 12px }
  .paused .dot { background: #fbbf24; opacity: 1 !important }
  .paused .label { display: none }
`;

const LABEL_MS = 1800;
const FLASH_MS = 500;
const STEP_MS = 150;
const INPUT_MS = 40;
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

/**
 * @param {ShadowRoot} root
 * @param {string} style
 */
function adoptStyle(root, style) {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(style);
  root.adoptedStyleSheets.push(sheet);
}

function buildButtons() {
  /** @type {(name: string, text: string) => HTMLElement} */
  const button = (name, text) => element("button", { class: name, type: "button", tabindex: "-1" }, text);
  return {
    stop: button("stop", "STOP"),
    steps: button("steps", "MeteorDroid"),
    allow: button("allow", "Allow once"),
    always: button("always", "Always allow"),
    all: button("all", ""),
    refuse: button("refuse", "Don't allow"),
    resume: button("resume", "Resume"),
    trust: button("trust", "Trust this site"),
    fold: button("fold", "Fold away"),
    unfold: button("unfold", "Show"),
    onward: button("onward", "Resume"),
  };
}

function buildOverlay() {
  /** @type {(name: string, ...children: (Node | string)[]) => HTMLElement} */
  const div = (name, ...children) => element("div", { class: name }, ...children);
  const buttons = buildButtons();
  const label = element("div", { class: "label", role: "status" });
  const texts = { heading: div("heading"), question: div("question"), message: div("message"), note: div("note") };
  const facts = element("dl", { class: "facts" });
  const head = div("head", texts.heading, div("brand", "MeteorDroid"), buttons.fold);
  const body = div("body", texts.question, texts.message, texts.note, facts);
  const answers = div(
    "buttons",
    buttons.allow,
    buttons.always,
    buttons.all,
    buttons.refuse,
    buttons.resume,
    buttons.trust,
  );
  const card = element("div", { class: "card", role: "alert" }, head, body, answers);
  const status = buttons.steps;
  status.title = "Show the last steps";
  const list = element("ol", { class: "list", "aria-label": "Last steps", hidden: "" });
  const mocks = element("span", { class: "mocks", hidden: "" }, "Mock on");
  const flash = element("span", { class: "flash" });
  const dot = element("span", { class: "dot" });
  const pill = div(
    "pill",
    flash,
    dot,
    status,
    mocks,
    buttons.stop,
    buttons.unfold,
    buttons.onward,
  );
  const dock = element("div", { class: "dock", role: "region", "aria-label": "MeteorDroid" }, list, label, card, pill);
  const arrow = element("path", { d: "M3 2v17l5-4.4 3.2 7 3-1.4-3.1-6.8h6.4z" });
  const cursor = element("svg", { class: "cursor", viewBox: "0 0 24 24", "aria-hidden": "true", hidden: "" }, arrow);
  const layer = element("div", { class: "layer", popover: "manual" }, dock, cursor);
  const host = element("meteordroid-overlay", {});
  const root = host.attachShadow({ mode: "closed" });
  adoptStyle(root, OVERLAY_STYLE);
  root.append(layer);
  return {
    host,
    root,
    layer,
    dock,
    pill,
    card,
    head,
    label,
    list,
    texts,
    facts,
    status,
    mocks,
    flash,
    dot,
    cursor,
    buttons,
  };
}

/**
 * Keeps the marks before the title, whatever the page makes of it.
 * @param {Options} options
 * @param {boolean} paused
 */
function markTitle({ marker, pausedMark }, paused) {
  if (document.readyState === "loading" || !document.head) return;
  if (!marker && !paused && !document.title.startsWith(pausedMark)) return;
  const own = document.title.replace(pausedMark, "").replace(marker, "");
  const marked = [paused ? pausedMark : "", marker, own].join(" ").replace(/\s+/g, " ").trim();
  if (document.title !== marked) document.title = marked;
}

/**
 * Puts the overlay into the document and on top. A modal dialog makes all else inert, so the overlay moves into it.
 * @param {Parts} parts
 * @param {Options} options
 * @param {boolean} raise Something has joined the top layer since.
 */
function keepOnTop({ host, layer, pill, card }, { elementAt, lineage }, raise) {
  // Measuring a page that is still arriving would lay it out over and over.
  const { x, y, width, height } = document.readyState === "loading"
    ? new DOMRect()
    : (pill.hidden ? card : pill).getBoundingClientRect();
  const centre = { x: x + width / 2, y: y + height / 2 };
  const chain = width ? lineage(elementAt(centre)) : [];
  const modal = chain.find((el) => el.matches("dialog:modal")) ??
    [...document.getElementsByTagName("dialog")].findLast((el) => el.matches(":modal"));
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
 * Takes the person's presses at the window, before any listener of the page, and lets them drag the pill or the card.
 * @param {Parts} parts
 * @param {{ isAgents(point: Point): boolean, press(button: string): void, drag(by: Point): void }} handlers
 * @returns {(event: Event) => void}
 */
function pointerHandler({ host, root, dock, pill, head, buttons }, { isAgents, press, drag }) {
  /** @type {string | undefined} */
  let pressed;
  /** @type {Point | undefined} */
  let grip;
  let start = { x: 0, y: 0 };
  return (event) => {
    if (!event.isTrusted || !(event instanceof MouseEvent)) return;
    const point = { x: event.clientX, y: event.clientY };
    if (event.type === "pointermove") {
      if (grip && event.buttons) drag({ x: point.x - grip.x, y: point.y - grip.y });
      if (grip && event.buttons && Math.hypot(point.x - start.x, point.y - start.y) > 4) pressed = undefined;
      grip &&= event.buttons ? point : undefined;
      return;
    }
    if (isAgents(point) && host.getRootNode() === document && event.target !== host) return;
    const hit = root.elementFromPoint(point.x, point.y);
    if (!dock.contains(hit)) return;
    // The focus stays where it is, so that no key can reach a button, and the page sees no click outside its menus.
    event.preventDefault();
    event.stopImmediatePropagation();
    // The second half of a double click would land on whatever the first has brought up.
    if (isAgents(point) || event.button !== 0 || event.detail > 1) return;
    const button = Object.entries(buttons).find(([, el]) => el === hit)?.[0] ??
      (pill.contains(hit) ? "steps" : undefined);
    if (event.type === "pointerdown") {
      const isHandle = (!button || button === "steps") && (pill.contains(hit) || head.contains(hit));
      [pressed, grip, start] = [button, isHandle ? point : undefined, point];
    }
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
 * @param {Parts} parts
 * @param {"full" | "compact" | "folded"} size
 */
function sizeCard({ layer, card, pill, buttons }, size) {
  layer.classList.toggle("compact", size === "compact");
  card.hidden = size === "folded";
  buttons.unfold.hidden = pill.hidden = size !== "folded";
  buttons.onward.hidden = size !== "folded" || !buttons.allow.hidden;
}

/**
 * Shows the card as large as it can be without covering the control, nor in a small window the form. A person who
 * means to press the control themselves must not hit "Allow once" in its place.
 * @param {Parts} parts
 * @param {Point} offset
 * @param {ReturnType<Options["areasInUse"]>} inUse
 * @param {boolean} [folded] The person's own choice, if they have made one.
 */
function placeCard(parts, offset, { control, form }, folded) {
  const { dock } = parts;
  const { clientWidth } = document.documentElement;
  const isSmall = innerWidth < 600 || innerHeight < 480;
  const musts = control ? [control] : [];
  /** @type {(size: "full" | "compact" | "folded", areas: Area[]) => boolean} */
  const fits = (size, areas) => {
    sizeCard(parts, size);
    const gap = isSmall ? 6 : MARGIN;
    const [width, height] = [dock.offsetWidth, dock.offsetHeight];
    const [far, high] = [
      Math.max(0, (clientWidth || innerWidth) - width - gap),
      Math.max(0, innerHeight - height - gap),
    ];
    const own = isSmall ? [gap, gap] : [offset.x, offset.y];
    return [own, [far, gap], [gap, high], [far, high]].some(([x, y]) => {
      Object.assign(dock.style, { right: Math.min(x, far) + "px", bottom: Math.min(y, high) + "px" });
      const { left, top, right, bottom } = dock.getBoundingClientRect();
      return !areas.some((a) =>
        a.right > a.left && a.left < right + 4 && a.right > left - 4 && a.top < bottom + 4 && a.bottom > top - 4
      );
    });
  };
  const all = [...musts, ...form];
  if (
    !folded && !isSmall && (fits("full", all) || fits("compact", all) || fits("full", musts) || fits("compact", musts))
  ) return;
  if (!folded && isSmall && fits("compact", all)) return;
  if (folded === false) fits("compact", musts) || fits("compact", []);
  else fits("folded", all) || fits("folded", musts) || fits("folded", []);
}

/**
 * Page text stays text: nothing here is parsed as markup.
 * @param {Parts} parts
 * @param {Card} [card]
 */
function fillCard({ root, layer, texts, facts, status, buttons, cursor }, card) {
  if (card && root.adoptedStyleSheets.length === 1) adoptStyle(root, CARD_STYLE);
  layer.classList.toggle("paused", Boolean(card));
  layer.classList.toggle("held", Boolean(card?.offers.length));
  status.textContent = card?.heading ?? "MeteorDroid";
  for (const name of /** @type {const} */ (["heading", "question", "message", "note"])) {
    texts[name].textContent = card?.[name] ?? "";
  }
  facts.replaceChildren(
    ...(card?.facts ?? []).flatMap(([name, value]) => [element("dt", {}, name), element("dd", { class: name }, value)]),
  );
  for (const name of /** @type {const} */ (["allow", "always", "all", "refuse", "trust"])) {
    buttons[name].hidden = !card?.offers.includes(name);
  }
  buttons.all.textContent = "Allow all " + card?.rows + " rows";
  buttons.resume.textContent = card?.offers.length ? "Resume (allows nothing)" : "Resume";
  buttons.stop.hidden = Boolean(card);
  if (card) cursor.setAttribute("hidden", "");
}

/**
 * Keeps the overlay on top, its listeners in place and the title marked, whatever the page does.
 * @param {Parts} parts
 * @param {Options} options
 * @param {(event: Event) => void} onPointer
 * @param {() => State | undefined} currentState
 */
function keepInPlace(parts, options, onPointer, currentState) {
  /** @param {unknown} [cause] */
  const maintain = (cause) => {
    markTitle(options, Boolean(currentState()?.card));
    if (document.head) observer.observe(document.head, { childList: true, subtree: true, characterData: true });
    if (!currentState() || !document.documentElement) return;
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

/**
 * While any animation runs, Chrome wakes sixty times a second, and an input's frame waits for the next of those beats
 * where it would come at once. So a timer pulses the dot, and the flash does not fade.
 * @param {HTMLElement} dot
 */
function pulse(dot) {
  const levels = ["1", ".6", ".25", ".6"];
  let beats = 0;
  return setInterval(() => dot.style.opacity = levels[++beats % levels.length], 400);
}

/** @param {Options} options */
// deno-lint-ignore no-unused-vars
function createOverlay(options) {
  const parts = buildOverlay();
  const { host, layer, label, cursor, flash, buttons } = parts;
  const offset = { x: MARGIN, y: MARGIN };
  /** @type {{ point?: Point, at: number }} */
  let agent = { at: 0 };
  /** @type {State | undefined} Nothing is drawn until the server has said what is true. */
  let state;
  /** @type {ReturnType<typeof setTimeout>[]} */
  let timers = [];
  /** @type {boolean | undefined} */
  let folded;
  const arrange = () => state?.card && placeCard(parts, offset, options.areasInUse(), folded);

  let drawnAt = 0;
  /** @param {Point} point Where the agent's pointer is about to be. */
  const makeWay = (point) => {
    if (state?.card) return;
    agent = { point, at: Date.now() };
    const { left, top, right, bottom } = parts.list.getBoundingClientRect();
    if (point.x > left && point.x < right && point.y > top && point.y < bottom) parts.list.hidden = true;
    placeDock(parts, offset, point);
  };
  /** @type {(text: string, kind: string, point?: Point) => void} */
  const draw = (text, kind, point) => {
    drawnAt = Date.now();
    timers.push(
      setTimeout(() => label.textContent = "", LABEL_MS),
      setTimeout(() => (cursor.classList.value = "cursor", flash.classList.remove("lit")), FLASH_MS),
    );
    if (point && !state?.card) {
      if (kind === "type") placeDock(parts, offset, point);
      cursor.removeAttribute("hidden");
      cursor.style.transform = "translate(" + point.x + "px, " + point.y + "px)";
    }
    label.textContent = text;
    if (!parts.list.hidden) timers.push(setTimeout(() => options.notify({ type: "steps" }), 300));
    cursor.classList.value = "cursor " + kind;
    flash.classList.add("lit");
  };
  /** @type {(() => void) | undefined} */
  let undrawn;
  /** Draws the last step, if that has yet to be done. */
  const catchUp = () => {
    undrawn?.();
    undrawn = undefined;
  };

  const onPointer = pointerHandler(parts, {
    isAgents: ({ x, y }) =>
      Date.now() - agent.at < 1000 && !!agent.point && Math.hypot(x - agent.point.x, y - agent.point.y) < 2,
    press(type) {
      if (type === "steps" && !(parts.list.hidden = !parts.list.hidden)) return options.notify({ type });
      if (type === "steps") return;
      if (!type.endsWith("fold")) return options.notify({ type: type === "onward" ? "resume" : type });
      folded = type === "fold";
      arrange();
    },
    drag(by) {
      // From where it is now, which may be aside.
      const { right, bottom } = parts.dock.style;
      placeDock(parts, Object.assign(offset, { x: parseFloat(right) - by.x, y: parseFloat(bottom) - by.y }));
    },
  });
  const keeper = keepInPlace(parts, options, onPointer, () => state);
  const pulsing = pulse(parts.dot);
  // A page that was still loading, or a window that changes its size, may now lie under the card.
  for (const type of ["DOMContentLoaded", "resize"]) addEventListener(type, arrange);

  return {
    host,
    isShowing: () => layer.matches(":popover-open"),
    /** @param {State} next */
    show(next) {
      const isNews = JSON.stringify(next) !== JSON.stringify(state);
      state = next;
      if (isNews) {
        folded = undefined;
        parts.list.hidden = true;
        fillCard(parts, next.card);
        parts.mocks.hidden = !next.mocks;
        sizeCard(parts, "folded");
        buttons.unfold.hidden = buttons.onward.hidden = true;
        Object.assign(parts.dock.style, { right: offset.x + "px", bottom: offset.y + "px" });
      }
      keeper.maintain();
      if (isNews) arrange();
    },
    /**
     * Names an action and moves the cursor there. The action does not wait for the cursor.
     * @param {string} text
     * @param {string} kind "click", "type" or anything else.
     * @param {Point} [point]
     */
    announce(text, kind, point) {
      if (point && kind !== "type") makeWay(point);
      // Each drawing costs the page a frame. So an input goes first, and of steps that follow faster than anyone can
      // read, the last is drawn.
      const wait = Math.max(drawnAt + STEP_MS - Date.now(), kind ? INPUT_MS : 0);
      timers.forEach(clearTimeout);
      undrawn = () => draw(text, kind, point);
      timers = wait ? [setTimeout(catchUp, wait)] : [];
      if (!wait) catchUp();
    },
    catchUp,
    /** @param {string[]} steps */
    list(steps) {
      parts.list.replaceChildren(...(steps.length ? steps : ["No steps yet"]).map((step) => element("li", {}, step)));
      parts.list.scrollTop = parts.list.scrollHeight;
    },
    /** @param {boolean} hidden */
    conceal(hidden) {
      layer.style.opacity = hidden ? "0" : "";
    },
    remove() {
      state = undefined;
      markTitle(options, false);
      clearInterval(pulsing);
      keeper.stop();
      host.remove();
    },
  };
}
