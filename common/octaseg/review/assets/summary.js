// The study's counts, the graders' agreement, the distributions, the audit trail and the downloads.

import { RequestError, fetchJson, getNotice, sendRequest, showToast } from "octaseg/api.js";
import { formatChange, formatTime } from "octaseg/details.js";
import { createDistributions } from "octaseg/distributions.js";
import { createHtml, createTable, getElement, setChildren } from "octaseg/elements.js";

async function downloadFile(name) {
  try {
    const response = await sendRequest(name), href = URL.createObjectURL(await response.blob());
    createHtml("a", { href, download: name }).click();
    showToast(getNotice(response));
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    showToast(`Cannot export: ${error.message}`);
  }
}

function renderAgreement(rows) {
  const cells = rows.map((row) => [`${row.first_grader} and ${row.second_grader}`, row.scans, row.masked_scans,
    row.only_first_rejected + row.only_second_rejected, `${(100 * row.agreement).toFixed(1)}%`, row.kappa?.toFixed(2) ?? "–"]);
  setChildren(getElement("agreement"), rows.length > 0 && [createHtml("h2", {}, "Agreement between graders"),
    createHtml("div", { class: "panel" }, createTable(["Graders", "Scans", "Both masked", "Disagreements", "Agreement", "Cohen's κ"], cells))]);
}

function renderAuditTrail(actions, actionCount) {
  const cells = actions.map((action) => [action.action, formatTime(action.time_utc), action.grader || "file edit", action.image, formatChange(action)]);
  setChildren(getElement("audit-trail"), actionCount > 0 && [createHtml("h2", {}, "Audit trail"),
    createHtml("p", { class: "muted" }, `The latest ${actions.length} of ${actionCount} actions.`),
    createHtml("div", { class: "panel scroll", tabindex: 0 }, createTable(["Action", "Time", "Grader", "Scan", "Change"], cells))]);
}

// Returns the function that updates the view. `onSelect` takes a clicked measurement.
export function createSummary(study, scans, onSelect) {
  let renderDistributions = null;
  for (const button of document.querySelectorAll("[data-file]")) button.onclick = () => downloadFile(button.dataset.file);

  return async function renderSummary() {
    const predicates = {
      "Not reviewed": (scan) => !scan.failure && !scan.reviewStatus,
      Accepted: (scan) => scan.reviewStatus === "accepted",
      Rejected: (scan) => scan.reviewStatus === "rejected",
      "Graders disagree": (scan) => scan.isDisputed,
      "With a corrected mask": (scan) => scan.isCorrected,
      Failed: (scan) => scan.failure,
    };
    setChildren(getElement("counts"), Object.entries(predicates).map(([label, predicate]) =>
      createHtml("div", {}, createHtml("dt", {}, label), createHtml("dd", {}, scans.filter(predicate).length.toLocaleString()))));
    if (renderDistributions) renderDistributions();
    else renderDistributions = createDistributions(getElement("distributions"), study, scans, onSelect);
    const { agreement, actions, actionCount } = await fetchJson("summary");
    renderAgreement(agreement);
    renderAuditTrail(actions, actionCount);
  };
}
