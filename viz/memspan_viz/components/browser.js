// The part of the viewer that runs in the browser: links, live updates and Play. Timers run here
// and not on the server, because only the browser knows the current URL. A server's timer can act
// on an address that the user has just left.

const TICK_MS = 250;
const POLL_MS = 1500;
const PLAY_MS = 2000;
// A redraw waits this long after a click or a key press, so that it cannot replace the user's own.
const QUIET_MS = 1000;
// After a slow draw or poll, wait this many times as long, so that the page stays usable.
const REST_RATIO = 4;
const LINKS = 'a[href^="?"]';

// Kept on the window, because Streamlit may load this module again at any draw.
const state = (window.memspan ??= { lastInput: 0, nextPoll: 0, drawnAt: 0 });
const main = () => document.querySelector('[data-testid="stMain"]');
const canonical = (query) => new URLSearchParams(query).toString();
const isPlain = (e) => !(e.button || e.ctrlKey || e.metaKey || e.shiftKey || e.altKey);

// Return the data of the element that ends each page (see live.py), or nothing during a draw.
function drawnPage() {
  return document.querySelector('[data-test-script-state="notRunning"] .ms-drawn')?.dataset;
}

function isQuiet() {
  return drawnPage() && performance.now() - state.lastInput > QUIET_MS;
}

// Streamlit draws the page for the current URL whenever the history moves.
function redraw() {
  state.lastInput = performance.now();
  dispatchEvent(new PopStateEvent("popstate"));
}

function follow(href, method = "pushState") {
  if (canonical(href) !== canonical(location.search)) {
    history[method]({}, "", href);
    state.followed = canonical(href);
    redraw();
  }
}

function onInput(event) {
  state.lastInput = performance.now();
  state.followed = null;
  if (!event.target.closest?.(".ms-play")) document.body.toggleAttribute("data-playing", false);
}

// Links between views are ordinary links, so they can be copied or opened in a new tab. A plain
// click becomes a step in the history, which saves loading the app again.
function onClick(event) {
  const target = event.target.closest?.(`${LINKS}, .ms-play, .ms-new-data`);
  if (!target || !isPlain(event)) return;
  event.preventDefault();
  if (target.matches(".ms-new-data")) {
    main().scrollTo(0, 0);
    redraw();
  } else if (!target.matches(".ms-play")) {
    follow(target.getAttribute("href"));
  } else if (document.body.toggleAttribute("data-playing")) {
    state.drawnAt = performance.now();
    if (target.dataset.restart) follow(target.dataset.restart);
  }
}

// A draw that is under way can replace a link between the press and the release, and then the
// browser reports no click on it.
function onPress(event) {
  state.pressed = isPlain(event) ? event.target.closest?.(LINKS) : null;
}

function onRelease() {
  if (state.pressed?.isConnected === false) follow(state.pressed.getAttribute("href"));
  state.pressed = null;
}

function onHistoryStep(event) {
  if (event.isTrusted) onInput(event);
}

function play() {
  const next = document.querySelector(".ms-play")?.dataset.next;
  if (!next) document.body.toggleAttribute("data-playing", false);
  else if (performance.now() - state.drawnAt > PLAY_MS) follow(next, "replaceState");
}

// A widget's change of the URL comes from the server, so it can arrive after a later click on a
// link. The later action wins. In every other case the page follows the URL.
function reconcile(drawn) {
  if (drawn === state.followed) history.replaceState({}, "", `?${drawn}`);
  redraw();
}

function wouldDisturb(hold) {
  const isReading = main().scrollTop > 0 || main().querySelector("details[open]");
  return hold === "always" || (hold === "while-reading" && isReading);
}

async function poll({ poll: url, hold }) {
  const began = performance.now();
  state.nextPoll = Infinity;
  // Streamlit reports a lost connection itself, and the next draw reports an unreadable store.
  const news = await fetch(url).then((response) => response.json()).catch(() => null);
  state.nextPoll = performance.now() + Math.max(POLL_MS, REST_RATIO * (performance.now() - began));
  if (!news || !isQuiet() || drawnPage().poll !== url) return;
  if (!wouldDisturb(hold)) return redraw();
  const button = document.querySelector(".ms-new-data");
  button.textContent = `${news} · Show`;
  button.hidden = false;
}

// The server draws figures to fit. Rounding keeps small changes of size from causing a redraw.
function reportWidth(page, setStateValue) {
  const width = Math.min(Math.floor(innerWidth / 20) * 20, state.widest);
  if (width !== (state.width ?? state.widest) || (page && isQuiet() && width !== +page.width)) {
    state.width = width;
    state.lastInput = performance.now();
    setStateValue("width", width);
  }
}

function tick(setStateValue) {
  const page = drawnPage();
  if (!page || document.hidden) return;
  const drawn = canonical(page.address);
  if (drawn !== state.drawn) Object.assign(state, { drawn, drawnAt: performance.now() });
  if (page.poll !== state.poll) {
    state.poll = page.poll;
    state.nextPoll = performance.now() + REST_RATIO * page.milliseconds;
  }
  reportWidth(page, setStateValue);
  if (drawn !== canonical(location.search)) {
    if (isQuiet()) reconcile(drawn);
  } else if (document.body.hasAttribute("data-playing")) {
    play();
  } else if (page.poll && isQuiet() && performance.now() > state.nextPoll) {
    poll(page);
  }
}

export default function ({ data: { place, widest }, setStateValue }) {
  if (state.place !== place) main()?.scrollTo(0, 0);
  Object.assign(state, { place, widest });
  reportWidth(null, setStateValue);
  state.stop?.();
  const listening = new AbortController();
  const options = { signal: listening.signal, capture: true };
  addEventListener("click", onClick, options);
  addEventListener("popstate", onHistoryStep, options);
  for (const type of ["pointerdown", "pointerup", "keydown"]) addEventListener(type, onInput, options);
  addEventListener("pointerdown", onPress, options);
  addEventListener("pointerup", onRelease, options);
  const timer = setInterval(tick, TICK_MS, setStateValue);
  state.stop = () => (listening.abort(), clearInterval(timer));
  return state.stop;
}
