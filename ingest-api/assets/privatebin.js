// @ts-check
// PrivateBin's format 2: JSON, deflated, under AES-GCM with a key that PBKDF2 makes of a secret and a password.

const SECRET_BYTES = 32;
const ITERATIONS = 100_000;
/** A small paste can inflate to any size. */
const MAX_INFLATED_BYTES = 128 << 20;
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const PIECE_BYTES = 0x8000;
export const LOGGED_OUT = "you are not logged in. Log in in another tab, and then try again here";

/**
 * @typedef {Uint8Array<ArrayBuffer>} Bytes
 * @typedef {[iv: string, salt: string, iterations: number, keyBits: number, tagBits: number, string, string, compression: string]} Cipher
 * @typedef {{ v: number, adata: [Cipher, formatter: string, discussion: number, burns: number], ct: string }} Envelope
 * @typedef {{ paste?: string, title?: string, attachment?: string | string[], attachment_name?: string | string[] }} Message
 */

/** @param {Bytes} bytes */
export function toBase64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) text += String.fromCharCode(...bytes.subarray(at, at + PIECE_BYTES));
  return btoa(text);
}

/** @param {string} base64 */
export function fromBase64(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
}

/** @param {Bytes} secret */
export function writeSecret(secret) {
  let text = "";
  for (let rest = secret.reduce((sum, byte) => sum * 256n + BigInt(byte), 0n); rest > 0n; rest /= 58n) {
    text = BASE58[Number(rest % 58n)] + text;
  }
  return "1".repeat(secret.findIndex(Boolean)) + text;
}

/**
 * The secret in a link's fragment, unless it is missing or cut short. PrivateBin puts `-` before a burn paste's.
 * @param {string} fragment
 */
export function readSecret(fragment) {
  const [, zeros = "", digits = ""] = /^#-?(1*)([1-9A-HJ-NP-Za-km-z]{0,44})(?:$|[&?])/.exec(fragment) ?? [];
  const bytes = [];
  for (let rest = [...digits].reduce((sum, it) => sum * 58n + BigInt(BASE58.indexOf(it)), 0n); rest > 0n; rest /= 256n) {
    bytes.unshift(Number(rest % 256n));
  }
  bytes.unshift(...Array(zeros.length).fill(0));
  return bytes.length === SECRET_BYTES ? Uint8Array.from(bytes) : undefined;
}

/**
 * @param {Envelope["adata"]} adata
 * @param {Bytes} secret
 * @param {string} password
 * @returns {Promise<[AesGcmParams, CryptoKey]>}
 */
async function cipherFor(adata, secret, password) {
  const [[iv, salt, iterations, length, tagLength], utf8] = [adata[0], new TextEncoder()];
  const material = await crypto.subtle.importKey("raw", Uint8Array.of(...secret, ...utf8.encode(password)), "PBKDF2", false, ["deriveKey"]);
  const derivation = { name: "PBKDF2", hash: "SHA-256", salt: fromBase64(salt), iterations };
  const key = await crypto.subtle.deriveKey(derivation, material, { name: "AES-GCM", length }, false, ["encrypt", "decrypt"]);
  return [{ name: "AES-GCM", iv: fromBase64(iv), tagLength, additionalData: utf8.encode(JSON.stringify(adata)) }, key];
}

/** @param {number} length */
const randomBytes = (length) => crypto.getRandomValues(new Uint8Array(length));

/**
 * @param {Message} message
 * @param {string} password
 * @param {boolean} burns
 * @returns {Promise<{ envelope: Envelope, secret: Bytes }>}
 */
export async function encrypt(message, password, burns) {
  const [secret, iv, salt] = [randomBytes(SECRET_BYTES), toBase64(randomBytes(16)), toBase64(randomBytes(8))];
  /** @type {Envelope["adata"]} */
  const adata = [[iv, salt, ITERATIONS, 256, 128, "aes", "gcm", "zlib"], "plaintext", 0, Number(burns)];
  const deflated = new Blob([JSON.stringify(message)]).stream().pipeThrough(new CompressionStream("deflate-raw"));
  const sealed = await crypto.subtle.encrypt(...(await cipherFor(adata, secret, password)), await new Response(deflated).arrayBuffer());
  return { envelope: { v: 2, adata, ct: toBase64(new Uint8Array(sealed)) }, secret };
}

/**
 * @param {Envelope} envelope
 * @param {Bytes} secret
 * @param {string} password
 * @returns {Promise<Message | undefined>} Nothing if the secret or the password is wrong.
 */
export async function decrypt({ adata, ct }, secret, password) {
  const opened = await crypto.subtle.decrypt(...(await cipherFor(adata, secret, password)), fromBase64(ct)).catch(() => undefined);
  if (!opened) return undefined;
  let [json, length] = [new Blob([opened]).stream(), 0];
  if (adata[0][7] === "zlib") json = json.pipeThrough(new DecompressionStream("deflate-raw"));
  const bounded = new TransformStream({
    transform(piece, output) {
      length += piece.length;
      if (length > MAX_INFLATED_BYTES) output.error(new Error("it inflates to too much"));
      else output.enqueue(piece);
    },
  });
  return new Response(json.pipeThrough(bounded)).json().catch(() => {
    throw new Error("The key fits, but what it opens is damaged or too large.");
  });
}

/**
 * Calls PrivateBin's API: a POST if there is a body. A refusal is thrown, with its cause.
 * @param {string} url
 * @param {object} [body]
 */
export async function call(url, body) {
  const headers = { "X-Requested-With": "JSONHttpRequest" };
  const reply = await fetch(url, body ? { headers, method: "POST", body: JSON.stringify(body) } : { headers });
  if (reply.status === 401) throw new Error(LOGGED_OUT);
  const answer = await reply.json().catch(() => ({ message: `the server answered ${reply.status}` }));
  if (answer.status !== 0) throw new Error(answer.message);
  return answer;
}
