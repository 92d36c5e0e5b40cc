// Requests to the server. While it is stopped or the study is in use, a request waits and the page says why.

import { getElement } from "octaseg/elements.js";

const RETRY_MILLISECONDS = 1000, TOAST_MILLISECONDS = 5000;
const UNREACHABLE = "The server is not running. Start octaseg review again and open the address that it prints";

export const launch = JSON.parse(getElement("launch-data").textContent);
export const isStalled = () => !getElement("connection").hidden;

export class RequestError extends Error {
  constructor(response, message) {
    super(message);
    this.status = response.status;
  }
}

async function readMessage(response) {
  const text = await response.text();
  return response.headers.get("Content-Type") === "application/json" ? JSON.parse(text).detail : text;
}

// Resolves to the response if its status is 200 or 409. With `body`, the request is a POST.
export async function sendRequest(path, body) {
  const options = { headers: { "X-Study": launch.studyKey, "Content-Type": "application/json" }, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  for (;;) {
    const response = await fetch(`/api/${path}`, options).catch(() => null);
    const cause = !response || response.status === 401 ? UNREACHABLE : response.status === 503 && `Waiting: ${await readMessage(response)}`;
    getElement("connection").hidden = !cause;
    if (!cause && (response.ok || response.status === 409)) return response;
    if (!cause) throw new RequestError(response, await readMessage(response));
    getElement("connection").textContent = `${cause}. This browser keeps your unsaved changes, and sends them then.`;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

export const fetchJson = async (path, parameters = {}) => (await sendRequest(`${path}?${new URLSearchParams(parameters)}`)).json();
export const getNotice = (response) => decodeURIComponent(response.headers.get("X-Notice") ?? "");

let toastTimer;
export function showToast(text) {
  clearTimeout(toastTimer);
  Object.assign(getElement("toast"), { textContent: text, hidden: !text });
  toastTimer = setTimeout(() => (getElement("toast").hidden = true), TOAST_MILLISECONDS);
}

// Resolves to the value of the button that closed the dialog; empty after Esc.
export function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}
