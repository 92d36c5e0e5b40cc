// The changes that the server has not confirmed, and the undo history. Both survive a reload.

import { RequestError, isStalled, launch, sendRequest, showDialog, showToast } from "octaseg/api.js";
import { getElement } from "octaseg/elements.js";

// `onDetail` takes the scan as the server has it after a request, and `showScan` a scan id.
export function createOutbox(grader, { onDetail, onDiscard, onUpdate, showScan }) {
  const prefix = `octaseg:${launch.studyKey}:${JSON.stringify(grader)}:`, pageId = crypto.randomUUID().replaceAll("-", "");
  // One key a request, so that two tabs cannot overwrite each other's. The server applies a request only once.
  const requests = Object.keys(localStorage).filter((key) => key.startsWith(prefix)).map((key) => JSON.parse(localStorage[key]));
  requests.sort((first, second) => first.time - second.time);
  const stacks = JSON.parse(sessionStorage.getItem(prefix)) ?? { undo: [], redo: [] };
  let requestCount = 0, isSending = false;

  function storeItem(storage, key, value) {
    try {
      storage.setItem(key, JSON.stringify(value));
    } catch (error) {
      if (error.name !== "QuotaExceededError") throw error;  // the value is still in memory
    }
  }

  function publishUpdate() {
    storeItem(sessionStorage, prefix, stacks);
    getElement("save-status").textContent = requests.length ? `Saving ${requests.length}…` : "All saved";
    for (const name of ["undo", "redo"]) getElement(name).disabled = !stacks[name].length;
    onUpdate();
  }

  async function askToApply(request, text) {
    showScan(request.scan_id);
    getElement("conflict-text").textContent = text;
    let choice = "";
    while (!choice) choice = await showDialog(getElement("conflict-dialog"));
    return choice === "apply";
  }

  // Resolves to whether the change was applied.
  async function deliverRequest(request) {
    for (;;) {
      try {
        const { conflict, warning, detail } = await (await sendRequest("actions", request)).json();
        await onDetail(detail);
        if (warning) showToast(warning);
        if (!conflict) return true;
        if (!(await askToApply(request, `${conflict} That version is shown now. Yours (${request.label}) would be applied on top of it.`))) return false;
        request.is_confirmed = true;
      } catch (error) {
        if (error instanceof RequestError && error.status < 500) {
          showToast(`Not saved (${request.label}): ${error.message}`);
          return false;
        }
        if (!(await askToApply(request, `The request (${request.label}) failed: ${error.message}`))) return false;
      }
    }
  }

  async function sendRequests() {
    if (isSending) return;
    isSending = true;
    while (requests.length) {
      const { request_id: id } = requests[0], isApplied = await deliverRequest(requests[0]);
      localStorage.removeItem(prefix + id);
      requests.shift();
      if (!isApplied) {
        for (const name of ["undo", "redo"]) stacks[name] = stacks[name].filter((entry) => entry.id !== id);
        onDiscard();
      }
      publishUpdate();
    }
    isSending = false;
  }

  function enqueueRequest(version, change, label, stackName) {
    const request = { ...version, request_id: `${pageId}-${++requestCount}`, grader, change, label, time: performance.timeOrigin + performance.now() };
    storeItem(localStorage, prefix + request.request_id, request);
    requests.push(request);
    stacks[stackName].push({ id: request.request_id, version, label });
    publishUpdate();
    sendRequests();
  }

  function revertLast(sourceName, destinationName, verb) {
    const entry = stacks[sourceName].pop();
    if (!entry) return showToast(`Nothing to ${sourceName}`);
    showScan(entry.version.scan_id);
    showToast(`${verb}: ${entry.label}`);
    enqueueRequest(entry.version, { kind: "revert", request_id: entry.id }, entry.label, destinationName);
  }

  addEventListener("beforeunload", (event) => requests.length && isStalled() && event.preventDefault());
  return {
    start() {
      publishUpdate();
      sendRequests();
    },
    // `version` identifies the scan as the grader saw it, and `label` describes the change to them.
    submit(version, change, label) {
      stacks.redo = [];
      enqueueRequest(version, change, label, "undo");
    },
    isBusy: () => requests.length > 0,
    undo: () => revertLast("undo", "redo", "Undone"),
    redo: () => revertLast("redo", "undo", "Redone"),
    listPendingChanges: (scanId) => requests.filter((request) => request.scan_id === scanId).map((request) => request.change),
  };
}
