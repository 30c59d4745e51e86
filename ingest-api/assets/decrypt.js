// @ts-check
// An encrypted paste's page. The ciphertext is fetched once and kept, since a burn paste cannot be fetched again.

import { call, decrypt, fromBase64, readSecret } from "./privatebin.js";
import { clearPage, find, showRefusal } from "./spillway.js";

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/**
 * This tab keeps the key, for the way back from the paste's other pages.
 * @param {string} [fragment] Replaces what it has kept.
 */
function remembered(fragment) {
  try {
    if (fragment) sessionStorage.setItem(source, fragment);
    return sessionStorage.getItem(source) ?? "";
  } catch {
    return "";
  }
}

/** @param {string} id */
const part = (id) => find(`#${id}`, HTMLElement) ?? document.createElement("div");

const { source = "", burns } = part("encrypted").dataset;
let fragment = location.hash || remembered();
/** @type {import("./privatebin.js").Envelope | undefined} */
let envelope;

/**
 * A blob is of our origin, so it never gets a type that a browser would run.
 * @param {Element} card
 * @param {BlobPart} content
 * @param {string} name
 */
function offerDownload(card, content, name) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(card.querySelector(".download") ?? {}, { href, download: name });
}

/**
 * @param {string} dataUri
 * @param {string} name
 */
function attachmentCard(dataUri, name) {
  const card = find("#attachment", HTMLTemplateElement)?.content.firstElementChild?.cloneNode(true);
  if (!(card instanceof HTMLElement)) return "";
  const [type = "", bytes] = [/^data:([^;,]*)/.exec(dataUri)?.[1], fromBase64(dataUri.slice(dataUri.indexOf(",") + 1))];
  card.querySelector("bdi")?.append(name);
  offerDownload(card, bytes, name);
  const image = card.querySelector("img");
  if (image?.parentElement && IMAGE_TYPES.includes(type)) {
    image.src = URL.createObjectURL(new Blob([bytes], { type }));
    image.parentElement.hidden = false;
  }
  return card;
}

/** @param {import("./privatebin.js").Message} message */
function show({ paste = "", title, attachment = [], attachment_name = [] }) {
  const names = [attachment_name].flat();
  const cards = [attachment].flat().map((uri, place) => attachmentCard(uri, names[place] || "attachment"));
  // The tab keeps its title, which the browser's history would store.
  if (title) part("title").textContent = title;
  part("text").firstElementChild?.replaceChildren(paste);
  offerDownload(part("message"), paste, title && /\.\w+$/.test(title) ? title : `${title || "paste"}.txt`);
  part("message").hidden = !paste;
  part("locked").hidden = true;
  part("opened").hidden = false;
  part("opened").append(...cards);
  removeEventListener("beforeunload", warnOfLoss);
}

/** @param {Event} event */
const warnOfLoss = (event) => event.preventDefault();

/** @param {string} password */
async function open(password) {
  const secret = readSecret(fragment);
  if (!secret) return;
  if (!envelope) {
    envelope = await call(source);
    part("question").hidden = true;
    if (burns !== undefined) {
      addEventListener("beforeunload", warnOfLoss);
      addEventListener("pagehide", clearPage);
    }
  }
  const message = envelope && (await decrypt(envelope, secret, password));
  if (message) return show(message);
  part("unlock").hidden = false;
  part("kept").hidden = burns === undefined;
  find("#unlock input", HTMLInputElement)?.select();
  if (password) throw new Error("that password is wrong, or the link's key is");
}

let isOpening = false;

/** @param {string} password */
async function attempt(password) {
  if (isOpening || !part("opened").hidden) return;
  isOpening = true;
  await open(password).then(showRefusal, showRefusal);
  isOpening = false;
}

/** Nothing is fetched, and so nothing burnt, by a browser that could not decrypt it. */
function start() {
  // A link within the page must not replace the key.
  if (readSecret(location.hash)) fragment = location.hash;
  // PrivateBin's clients take only this form of the link.
  history.replaceState(null, "", source + fragment);
  for (const link of document.querySelectorAll(".copyable input")) {
    if (link instanceof HTMLInputElement) link.value = link.defaultValue + fragment;
  }
  if (!isSecureContext) return showRefusal(new Error("a browser decrypts only over HTTPS: use `spillway get`"));
  if (!readSecret(fragment)) return showRefusal(new Error("this link lacks its key, or a part of it: open the whole link again, with what follows the #"));
  showRefusal(undefined);
  if (burns === undefined) remembered(fragment);
  if (burns === undefined || envelope) attempt("");
  else part("question").hidden = false;
}

part("burn").addEventListener("click", () => attempt(""));
part("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(find("#unlock input", HTMLInputElement)?.value ?? "");
});
addEventListener("hashchange", start);
start();
