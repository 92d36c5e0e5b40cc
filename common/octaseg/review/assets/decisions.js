// Accepting and rejecting, and the display of every grader's decision.

import { showDialog, showToast } from "octaseg/api.js";
import { createHtml, getElement, setChildren } from "octaseg/elements.js";

const REASONS = ["Motion artefact", "Weak signal", "Defocus", "Shadow", "Decentred", "Wrong slab", "Wrong masks"];

// `getView` returns the displayed {scan, version}, or null. `submit` takes a version, a change and its label.
export function createDecisionPanel(grader, { getView, getDecision, submit, moveOn, isDrawing }) {
  const typedReasons = new Set();

  function decide(view, kind, status, reason = "") {
    if (!view || view.scan.failure) return;
    submit(view.version, { kind, status, reason }, `${view.scan.name}: ${status ?? "decision withdrawn"}`);
    if (status) moveOn();
  }

  async function rejectWithTypedReason(kind) {
    const view = getView(), input = getElement("reason");
    if (!view || view.scan.failure) return;
    input.value = "";
    if (!(await showDialog(getElement("reason-dialog")))) return;
    setChildren(getElement("previous-reasons"), [...typedReasons.add(input.value.trim())].map((reason) => new Option(reason)));
    decide(view, kind, "rejected", input.value.trim());
  }

  const commands = [
    ["a", "Accept", () => decide(getView(), "decision", "accepted")],
    ...REASONS.map((reason, index) => [String(index + 1), reason, () => decide(getView(), "decision", "rejected", reason.toLowerCase())]),
    ["r", "Other reason…", () => rejectWithTypedReason("decision")],
  ].map(([key, label, run]) => [key, label, (event) => {
    if (isDrawing()) showToast("First finish the outline with Enter, or cancel it with Esc.");
    else if (!event.repeat) run();  // a held key would decide unseen scans
  }]);
  const buttons = commands.map(([key, label, onclick]) =>
    createHtml("button", key === "a" ? { id: "accept", onclick } : { class: "reject", title: `Reject: ${label.toLowerCase()}`, onclick }, label, createHtml("kbd", {}, key.toUpperCase())));
  setChildren(getElement("decisions"), buttons[0], createHtml("span", { class: "muted" }, "Reject for"), buttons.slice(1));

  function render() {
    const view = getView();
    if (!view) return;
    const { scan } = view, ownDecision = getDecision(scan), createButton = (label, onclick) => createHtml("button", { onclick }, label);
    const createLine = (name, { status, reason }, ...controls) =>
      createHtml("p", {}, createHtml("span", { class: `chip ${status}` }, status), `by ${name}${reason && `: ${reason}`} `, ...controls);
    const otherDecisions = Object.entries(scan.decisions).filter(([name]) => name !== grader);
    for (const button of buttons) button.disabled = Boolean(scan.failure);
    setChildren(getElement("decision-status"),
      ownDecision && createLine("you", ownDecision, createButton("Withdraw", () => decide(view, "decision", null))),
      otherDecisions.map(([name, decision]) => createLine(name, decision)),
      scan.adjudication && createLine("adjudication", scan.adjudication, createButton("Withdraw", () => decide(view, "adjudication", null))),
      scan.isDisputed && createHtml("p", { class: "concern" }, "The scan counts as rejected until this is resolved. ",
        createButton("Resolve: accept", () => decide(view, "adjudication", "accepted")), createButton("Resolve: reject…", () => rejectWithTypedReason("adjudication"))));
  }

  return { render, shortcuts: Object.fromEntries(commands.map(([key, , run]) => [key, run])) };
}
