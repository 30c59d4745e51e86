// @ts-check
// Progressive enhancement: every page works without this script. Only encryption needs one.

const COPIED_SHOWN_MS = 1500;
const RESEND_AFTER_MS = 30_000;
const REFRESH_EVERY_MS = 1500;
const REFRESH_TIMEOUT_MS = 35_000;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @returns {T | undefined}
 */
export function find(selector, kind) {
  const found = document.querySelector(selector);
  return found instanceof kind ? found : undefined;
}

/** @param {string} text */
async function copy(text) {
  // Browsers offer the clipboard only over HTTPS and on localhost.
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("the browser refused to copy");
}

/**
 * @param {Element} button
 * @param {() => string} read Gives the text to copy.
 */
function copyOnClick(button, read) {
  const label = button.querySelector("span");
  if (!label) return;
  label.ariaLive = "polite";
  button.addEventListener("click", async () => {
    const copying = copy(read());
    label.textContent = await copying.then(() => "Copied", () => "Could not copy");
    button.classList.add("pressed");
    setTimeout(() => {
      label.textContent = "Copy";
      button.classList.remove("pressed");
    }, COPIED_SHOWN_MS);
  });
}

/**
 * A paste's text as it came. Where the page shows something else, `data-original` has it in Base64.
 * @param {HTMLElement} code
 */
function originalText(code) {
  if (code.dataset.original === undefined) return code.textContent ?? "";
  const bytes = Uint8Array.from(atob(code.dataset.original), (byte) => byte.charCodeAt(0));
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
}

/** @param {HTMLTextAreaElement} box */
function submitOnControlEnter(box) {
  box.form?.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form?.requestSubmit();
  });
}

/**
 * Ignores a second click, which would make the browser abandon the first reply. For a burn there is no other.
 * @param {HTMLFormElement} form
 */
function sendOnce(form) {
  form.querySelector("[data-unscripted]")?.remove();
  let sentAt = -Infinity;
  form.addEventListener("submit", (event) => {
    if (performance.now() - sentAt < RESEND_AFTER_MS) event.preventDefault();
    else sentAt = performance.now();
  });
  // The browser may keep this page for Back, with what was typed into it.
  addEventListener("pagehide", () => {
    if (sentAt !== -Infinity) clearPage();
  });
}

/**
 * Back then shows a page's rows under their own query, and not under the one that was run next.
 * @param {HTMLFormElement} form
 */
function resetOnceSent(form) {
  form.addEventListener("submit", () => addEventListener("pagehide", () => form.reset(), { once: true }));
}

/**
 * Shows why something failed, in the page's own notice.
 * @param {unknown} error Nothing hides the notice.
 */
export function showRefusal(error) {
  const notice = find("#refusal", HTMLElement);
  if (!notice?.lastElementChild) return;
  // `fetch` throws this kind, in words that differ from browser to browser.
  const cause = error instanceof TypeError ? "the server could not be reached: try again" : error instanceof Error ? error.message : "";
  notice.hidden = !cause;
  notice.lastElementChild.textContent = cause.trim().replace(/^./, (first) => first.toUpperCase()).replace(/[^.]$/, "$&.");
  if (cause) notice.scrollIntoView({ block: "nearest" });
}

/** Leaves nothing to see if the browser shows this page again, and has it fetched anew. */
export function clearPage() {
  document.querySelector("main")?.replaceChildren();
  document.title = "Spillway";
  addEventListener("pageshow", () => location.reload());
}

/**
 * The lines that a fragment such as `#L3`, `#L3-L9` or `#f2-L3-L9` names. The prefix says which text they are in.
 * @param {string} fragment
 */
function parseLines(fragment) {
  const [, prefix = "", one, other = one] = /^#([A-Za-z\d]+-)??L(\d+)(?:-L?(\d+))?$/.exec(fragment) ?? [];
  if (!one) return undefined;
  const ends = [Number(one), Number(other)];
  return { prefix, first: Math.min(...ends), last: Math.max(...ends) };
}

/** Marks the lines that the address names, adds them to what Share shows, and returns the first. */
function markLines() {
  const lines = parseLines(location.hash);
  const first = lines && document.getElementById(`${lines.prefix}L${Math.max(lines.first, 1)}`);
  document.querySelectorAll(".code .chosen").forEach((line) => line.classList.remove("chosen"));
  const marked = lines && first ? [...(first.parentElement?.children ?? [])].slice(Math.max(lines.first - 1, 0), lines.last) : [];
  marked.forEach((line) => line.classList.add("chosen"));
  shareLines(first ? location.hash.slice(1) : "");
  return first;
}

/** @param {string} lines A fragment without its `#`, or nothing for the whole paste. */
function shareLines(lines) {
  const [link, qr] = [find("#share input", HTMLInputElement), find("#share .qr", HTMLImageElement)];
  if (link) link.value = link.defaultValue + (lines && `#${lines}`);
  if (!qr) return;
  const address = new URL(qr.src);
  if (lines) address.searchParams.set("lines", lines);
  else address.searchParams.delete("lines");
  qr.src = address.href;
}

/** Shows what the address names: lines in a text's source, or a heading or a footnote in its document. */
function revealTarget() {
  const line = markLines();
  const target = line ?? document.querySelector(".document :target");
  const source = target?.closest(".paste")?.querySelector(".toolbar .source input");
  if (source instanceof HTMLInputElement) source.checked = Boolean(line);
  target?.scrollIntoView();
}

/**
 * A click on a number selects its line, and one with Shift held a range. A finger has no Shift: its second tap makes
 * the range, or clears the selection if it is on the same number.
 * @param {HTMLElement} code
 */
function selectLines(code) {
  const tip = Object.assign(document.createElement("p"), { className: "tip" });
  tip.setAttribute("role", "status");
  code.after(tip);
  code.classList.add("ranged");
  let isTouch = false;
  code.addEventListener("pointerdown", (event) => (isTouch = event.pointerType !== "mouse"));
  code.addEventListener("click", (event) => {
    const clicked = event.target instanceof HTMLAnchorElement && parseLines(event.target.hash);
    if (!clicked) return;
    event.preventDefault();
    const [{ prefix, first: line }, before] = [clicked, parseLines(location.hash)];
    const isExtended = before?.prefix === prefix && (event.shiftKey || (isTouch && before.first === before.last));
    const start = isExtended ? before.first : line;
    const range = `#${prefix}L${Math.min(start, line)}` + (start === line ? "" : `-L${Math.max(start, line)}`);
    history.replaceState(null, "", isTouch && isExtended && start === line ? location.pathname + location.search : range);
    tip.textContent = isTouch && !isExtended ? "Tap another number to select a range" : "";
    markLines();
  });
}

/** @param {Element} card An `article.paste`, of which a page may have several. */
function enhanceText(card) {
  const [code, button] = [card.querySelector(".code"), card.querySelector(".toolbar .copy")];
  if (!(code instanceof HTMLElement)) return;
  if (button) copyOnClick(button, () => originalText(code));
  selectLines(code);
}

/**
 * Makes `shown` like `fresh` in place, so that focus, animations and half-typed values survive.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element) || shown.tagName !== fresh.tagName || shown.id !== fresh.id) {
    return shown.replaceWith(fresh);
  }
  shown.getAttributeNames().filter((name) => !fresh.hasAttribute(name)).forEach((name) => shown.removeAttribute(name));
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, place) => {
    const old = before[place];
    if (old) morph(old, child);
    else shown.append(child);
  });
  before.slice(after.length).forEach((child) => child.remove());
}

/** @param {HTMLElement} live The element to refresh, from the page that its `data-source` names. */
function keepCurrent(live) {
  let newest = 0;
  /**
   * Says whether the reply had the element. One that a later request has overtaken is not shown.
   * @param {string} url
   * @param {string} method
   */
  const show = async (url, method) => {
    const number = ++newest;
    const fresh = await fetch(url, { method, signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) })
      .then(async (reply) => (reply.ok ? await reply.text() : ""))
      .then((page) => new DOMParser().parseFromString(page, "text/html").getElementById(live.id), () => null);
    if (fresh && number === newest) morph(live, fresh);
    return Boolean(fresh);
  };
  const refresh = async () => {
    if (!document.hidden && !(await show(live.dataset.source ?? "", "GET"))) live.classList.add("lost");
    setTimeout(refresh, REFRESH_EVERY_MS);
  };
  setTimeout(refresh, REFRESH_EVERY_MS);
  // The page stays where it is. If the order is refused, sending the form itself shows why.
  live.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!(form instanceof HTMLFormElement && "inPlace" in form.dataset)) return;
    event.preventDefault();
    const action = form.action;
    if (await show(action, "POST")) return;
    form.action = action;
    form.submit();
  });
  /** @param {ToggleEvent} event */
  const forgetCancelled = (event) => event.newState === "closed" && event.target instanceof HTMLFormElement && event.target.reset();
  live.addEventListener("toggle", /** @type {EventListener} */ (forgetCancelled), true);
}

for (const button of document.querySelectorAll("[data-copy]")) {
  copyOnClick(button, () => find(button.getAttribute("data-copy") ?? "", HTMLInputElement)?.value ?? "");
}
document.querySelectorAll("textarea").forEach(submitOnControlEnter);
for (const form of document.forms) if (form.querySelector("[name=once], [data-unscripted]")) sendOnce(form);
if (document.querySelector("[data-burnt]")) addEventListener("pagehide", clearPage);
const editor = find(".editor", HTMLFormElement);
if (editor) resetOnceSent(editor);
document.querySelectorAll("article.paste").forEach(enhanceText);
addEventListener("hashchange", revealTarget);
revealTarget();
const live = find("#live", HTMLElement);
if (live) keepCurrent(live);
