// @ts-check
// The forms that create and edit a paste: gathering files, sending them without leaving the page, and encrypting.

import { LOGGED_OUT, call, encrypt, toBase64, writeSecret } from "./privatebin.js";
import { clearPage, find, showRefusal } from "./spillway.js";

/**
 * Files add up, whether they are chosen, dropped or pasted. None goes into a text box, which would change its line ends.
 * @param {HTMLFormElement} form
 * @param {HTMLInputElement} picker
 */
function gatherFiles(form, picker) {
  let files = [...(picker.files ?? [])];
  /** @param {File} file */
  const item = (file) => {
    const [entry, name, remove] = ["li", "bdi", "button"].map((tag) => document.createElement(tag));
    name.textContent = file.name;
    Object.assign(remove, { type: "button", className: "plain", textContent: "×", ariaLabel: `Remove ${file.name}` });
    remove.addEventListener("click", () => {
      keep(files.filter((other) => other !== file));
      picker.focus();
    });
    entry.append(name, remove);
    return entry;
  };
  /** @param {File[]} wanted */
  const keep = (wanted) => {
    const all = new DataTransfer();
    files = wanted;
    files.forEach((file) => all.items.add(file));
    picker.files = all.files;
    form.querySelector(".chosen-files")?.replaceChildren(...files.map(item));
    form.dispatchEvent(new Event("input"));
  };
  picker.addEventListener("change", () => keep([...files, ...(picker.files ?? [])]));
  for (const kind of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dropping", kind === "dragover");
      if (kind === "drop") keep([...files, ...event.dataTransfer.files]);
    });
  }
  document.addEventListener("paste", (event) => {
    const pasted = event.clipboardData;
    // A spreadsheet's cells come as text and as a picture of it. A file manager's files come with their names as text.
    if (!pasted?.files.length || (pasted.types.includes("text/html") && pasted.types.includes("text/plain"))) return;
    event.preventDefault();
    keep([...files, ...pasted.files]);
  });
  keep(files);
}

/** @param {number} bytes */
const inMebibytes = (bytes) => `${(bytes / 2 ** 20).toLocaleString("en")} MiB`;

/**
 * Says what the server would refuse, before it is sent.
 * @param {HTMLFormElement} form
 * @param {HTMLInputElement} picker
 */
function checkLimits(form, picker) {
  const [maxBytes, maxFiles, maxSize] = [form.dataset.maxBytes, form.dataset.maxFiles, form.dataset.maxSize].map(Number);
  const files = [...(picker.files ?? [])];
  for (const box of form.querySelectorAll("textarea")) {
    box.required = box.name === "text" && !files.length;
    box.setCustomValidity(new Blob([box.value]).size > maxBytes ? `A text is at most ${inMebibytes(maxBytes)}.` : "");
  }
  const isTooLarge = files.reduce((sum, file) => sum + file.size, 0) > maxSize;
  picker.setCustomValidity(
    (encrypting?.checked && files.length > 1 && "An encrypted paste has one attachment at most.") ||
      (files.length > maxFiles && `A paste has at most ${maxFiles} files.`) ||
      (isTooLarge ? `A paste's files are at most ${inMebibytes(maxSize)} in all.` : ""),
  );
}

/** An encrypted paste has a password, and is neither highlighted nor listed. */
function showEncryptionOptions() {
  const isOn = Boolean(encrypting?.checked);
  const [syntax, listed] = [find("#syntax", HTMLSelectElement), find("#visibility [value=public]", HTMLOptionElement)];
  if (!syntax || !listed || !password?.parentElement) return;
  password.parentElement.hidden = !isOn;
  syntax.disabled = listed.disabled = isOn;
  if (isOn && listed.selected) listed.selected = false;
}

/**
 * @param {HTMLFormElement} form
 * @param {File} [file]
 * @returns {Promise<string>} The paste's link.
 */
async function sendEncrypted(form, file) {
  const fields = new FormData(form);
  /** @type {import("./privatebin.js").Message} */
  const message = { paste: form.querySelector("textarea")?.value, title: String(fields.get("title")) || undefined };
  if (file) {
    const bytes = new Uint8Array(await file.arrayBuffer());
    message.attachment = `data:${file.type || "application/octet-stream"};base64,${toBase64(bytes)}`;
    message.attachment_name = file.name;
  }
  const { envelope, secret } = await encrypt(message, password?.value ?? "", fields.has("burn"));
  const api = encrypting?.dataset.api;
  const { id } = await call(`${api}?visibility=${fields.get("visibility")}`, { ...envelope, meta: { expire: fields.get("expires") } });
  return `${api}${id}#${writeSecret(secret)}`;
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<string>} The paste's link.
 */
async function sendPlain(form) {
  const body = new FormData(form);
  body.append("scripted", "true");
  const reply = await fetch(form.action, { method: "POST", body });
  const link = reply.headers.get("Location");
  if (reply.ok && link) return link;
  if (reply.status === 401) throw new Error(LOGGED_OUT);
  const isOurs = reply.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isOurs ? await reply.text() : `the server answered ${reply.status}`);
}

/**
 * Whatever goes wrong, the page stays as it is. One that the server handed back could hold no files.
 * @param {HTMLFormElement} form
 * @param {HTMLInputElement} picker
 * @param {HTMLButtonElement} button
 */
function sendInPlace(form, picker, button) {
  /** @param {SubmitEvent} event */
  const send = async (event) => {
    event.preventDefault();
    event.stopImmediatePropagation();
    if (button.disabled) return;
    const label = button.textContent;
    Object.assign(button, { disabled: true, textContent: "Sending…" });
    showRefusal(undefined);
    try {
      const link = await (encrypting?.checked ? sendEncrypted(form, picker.files?.[0]) : sendPlain(form));
      addEventListener("pagehide", clearPage);
      location.assign(link);
    } catch (error) {
      showRefusal(error);
      Object.assign(button, { disabled: false, textContent: label });
    }
  };
  form.addEventListener("submit", send, { capture: true });
}

const [encrypting, password] = [find("[name=encrypt]", HTMLInputElement), find("#password", HTMLInputElement)];
const [form, picker] = [find(".composer", HTMLFormElement), find(".composer [type=file]", HTMLInputElement)];
const button = find(".composer .primary", HTMLButtonElement);
if (form && picker && button) {
  form.addEventListener("input", () => checkLimits(form, picker));
  gatherFiles(form, picker);
  sendInPlace(form, picker, button);
  encrypting?.addEventListener("change", showEncryptionOptions);
  if (encrypting) encrypting.disabled = !isSecureContext;
}
