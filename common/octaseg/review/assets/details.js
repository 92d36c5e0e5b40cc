// The displayed scan's concerns, editable metadata, measurements and history.

import { createHtml, formatName, formatNumber, getElement, setChildren, setOptions } from "octaseg/elements.js";
import { createConcernList, createNoteList, createSectorPanel, createValueTable, formatMetadata } from "octaseg/scan_panels.js";

// By check: the flags that it raises, and what overriding it asserts.
const CHECKS = {
  modality: [["not_octa", "is_octa", "unsupported", "unsupported_slab"], "The scan suits the model; measure it"],
  scale: [["scale"], "The field size is right"],
  fovea: [["no_fovea"], "The fovea is in view"],
  faz: [["faz_uncertain"], "The FAZ is right"],
  gradable: [["ungradable"], "The whole scan is gradable"],
};
const KEY_VALUES = { vessel_area_density: "Density", faz_area_mm2: "FAZ mm²", nonperfusion_area_mm2: "Non-perf. mm²", gradable_fraction: "Gradable" };
const EYES = { OD: "right (OD)", OS: "left (OS)" };

export const formatTime = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const formatChange = ({ field, value, reason, undoes }) =>
  `${formatName(field)} ${value || "reset"}${reason && ` (${reason})`}${undoes ? `, undoing action ${undoes}` : ""}`;

// `submit` takes a version, a change and its label. Returns the function that shows a view.
export function createDetailPanel(study, submit) {
  const showSectors = createSectorPanel(getElement("sectors"), study), [eye, fieldSize] = ["laterality", "field-size"].map(getElement);
  let view = null;

  function createCheckOverride([name, [flags, label]]) {
    const names = view.detail.overrides.override_checks ?? [];
    if (!names.includes(name) && !view.scan.flags.some((flag) => flags.includes(flag))) return null;
    const onchange = () => {
      const value = [...getElement("check-overrides").querySelectorAll(":checked")].map((checkbox) => checkbox.value).join(";");
      submit(view.version, { kind: "override_checks", value }, `${name} check`);
    };
    return createHtml("label", { class: "check" }, createHtml("input", { type: "checkbox", value: name, checked: names.includes(name), onchange }), label);
  }

  function renderMetadata(isSameScan) {
    const { scan, detail: { overrides } } = view;
    setOptions(eye, [["", overrides.laterality ? "as in the manifest" : EYES[scan.laterality] ?? "unknown"],
      ...Object.entries(EYES).filter(([name]) => overrides.laterality || name !== scan.laterality)]).value = overrides.laterality ?? "";
    if (!isSameScan || document.activeElement !== fieldSize) fieldSize.value = overrides.fov_mm ?? scan.fieldSize.replace(" mm", "");
    fieldSize.placeholder = "unknown; such as 3";
    fieldSize.title = overrides.fov_mm ? "Set in review. Empty it to return to the manifest's." : "";
    getElement("scale-notice").hidden = !view.detail.needsSegmentation;
    eye.disabled = Boolean(scan.failure);
    fieldSize.disabled = Boolean(scan.failure) && !overrides.fov_mm;
    setChildren(getElement("check-overrides"), Object.entries(CHECKS).map(createCheckOverride));
  }

  eye.onchange = () => submit(view.version, { kind: "laterality", value: eye.value }, "eye");
  fieldSize.onchange = () => submit(view.version, { kind: "fov_mm", value: fieldSize.value }, "field size");
  getElement("measurements").hidden = study.isMasked;

  return function showDetails(nextView) {
    const isSameScan = view?.scan.id === nextView.scan.id, previousValues = isSameScan ? view.detail.scan : nextView.detail.scan;
    if (!isSameScan) fieldSize.blur();  // submits what was typed, for the scan that it was typed for
    view = nextView;
    const { scan, detail } = view, history = detail.history ?? [];
    setChildren(getElement("concerns"), createConcernList({ ...scan, reviewStatus: "" }));
    renderMetadata(isSameScan);
    setChildren(getElement("key-values"), study.measurements.filter(({ name }) => name in KEY_VALUES).map(({ name, label, column }) => {
      const [text, previousText] = [detail.scan, previousValues].map(({ values }) => formatNumber(values[column]));
      return createHtml("div", { title: label, class: text !== previousText && "changed" }, createHtml("dt", {}, KEY_VALUES[name]), createHtml("dd", {}, text));
    }));
    getElement("detail-metadata").textContent = formatMetadata(scan);
    setChildren(getElement("values"), createValueTable(study, detail.scan, previousValues));
    showSectors(detail.scan);
    setChildren(getElement("notes"), createNoteList(scan));
    setChildren(getElement("history"), history.length > 0 && [createHtml("h3", {}, "History"), createHtml("ul", { class: "muted" },
      history.toReversed().map((action) => createHtml("li", {}, `${formatTime(action.time_utc)}, ${action.grader || "file edit"}: ${formatChange(action)}`)))]);
  };
}
