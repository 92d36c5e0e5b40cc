// The tool bar: which mask a gesture changes, and how.

import { getElement, setOptions } from "octaseg/elements.js";
import { getLayerStyle } from "octaseg/layers.js";
import { bindControl, getState, setState, watchState } from "octaseg/url_state.js";

export const TOOL_STATE_NAMES = ["tool", "target", "outline", "erase", "brush_size", "gradable_size"];
const DEFAULT_SIZES = { brush: 3, gradable: 30 }, MAX_SIZE = 100;
const HINTS = {
  faz: "Drag around the FAZ, or click its corners and press Enter",
  fovea: "Click the centre of the fovea, or nudge it with the arrow keys",
  gradable: "Paint what is too poor to measure",
  brush: "Paint to add to the mask; E erases",
};

// `getDetail` returns the displayed scan's detail, if any. `submit` takes a change and its label.
export function createToolBar(getDetail, submit) {
  const buttons = [...document.querySelectorAll("[data-tool]")];
  const [targetSelect, sizeSlider, resetButton] = ["brush-target", "brush-size", "reset"].map(getElement);
  const listBrushTargets = () => getDetail()?.targets.filter((target) => target !== "gradable") ?? [];
  const isAvailable = (name) => ({ "": true, fovea: getDetail()?.overlay, brush: listBrushTargets().length })[name] ?? getDetail()?.targets.includes(name);

  // Returns null while the pointer pans.
  function getTool() {
    const name = getState("tool");
    if (!Object.hasOwn(HINTS, name) || !isAvailable(name)) return null;
    const target = name !== "brush" ? name : listBrushTargets().find((other) => other === getState("target")) ?? listBrushTargets()[0];
    const isPainting = name in DEFAULT_SIZES, isErasing = isPainting && getState("erase") === "true";
    const layer = { gradable: "excluded", fovea: "grid" }[name] ?? target;
    const size = Math.min(MAX_SIZE, Math.max(1, Number(getState(`${name}_size`)) || DEFAULT_SIZES[name]));
    return {
      name, target, layer, isPainting, isErasing, size,
      radius: isPainting && getState("outline") !== "true" ? size / 2 : null,
      // The grader paints what is ungradable, and the mask holds what is gradable.
      mode: !isPainting ? "replace" : isErasing === (name === "gradable") ? "add" : "erase",
      label: { gradable: "ungradable region", fovea: "fovea" }[name] ?? `${getLayerStyle(target, [target]).label} mask`,
      hint: HINTS[name],
    };
  }

  function render() {
    const tool = getTool(), detail = getDetail();
    for (const button of buttons) {
      button.ariaPressed = String(button.dataset.tool === (tool?.name ?? ""));
      button.disabled = !isAvailable(button.dataset.tool);
    }
    if (targetSelect.dataset.names !== listBrushTargets().join()) {
      targetSelect.dataset.names = listBrushTargets().join();
      setOptions(targetSelect, listBrushTargets().map((target) => [target, getLayerStyle(target, [target]).label]));
    }
    targetSelect.hidden = tool?.name !== "brush";
    getElement("outline-option").hidden = getElement("erase-option").hidden = !tool?.isPainting;
    getElement("size-option").hidden = !tool?.radius;
    resetButton.hidden = !tool;
    if (!tool) return;
    [targetSelect.value, sizeSlider.value, getElement("size-text").textContent] = [tool.target, tool.size, `${tool.size} px`];
    resetButton.textContent = tool.name === "fovea" ? "Reset the fovea" : "Return to the model's mask";
    resetButton.disabled = tool.name === "fovea" ? !detail.overrides.fovea : !detail.correctedTargets.includes(tool.target);
  }

  const selectTool = (name) => setState({ tool: name && name !== getState("tool") ? name : null, erase: null });
  const toggleOption = (name) => setState({ [name]: getState(name) ? null : "true" });
  function setSize(computeSize) {
    const tool = getTool();
    if (tool?.radius) setState({ [`${tool.name}_size`]: Math.min(MAX_SIZE, Math.max(1, computeSize(tool.size))) });
  }

  for (const button of buttons) button.onclick = () => selectTool(button.dataset.tool);
  for (const name of ["outline", "erase"]) bindControl(getElement(name), name, "false");
  targetSelect.oninput = () => setState({ target: targetSelect.value });
  sizeSlider.oninput = () => setSize(() => sizeSlider.valueAsNumber);
  resetButton.onclick = () => {
    const { name, target, label } = getTool();
    submit(name === "fovea" ? { kind: "fovea", point: null } : { kind: "mask", target, stroke: null }, `reset of the ${label}`);
  };
  watchState(TOOL_STATE_NAMES, render);
  const shortcuts = {
    f: () => selectTool("faz"),
    c: () => selectTool("fovea"),
    u: () => selectTool("gradable"),
    b: () => selectTool("brush"),
    e: () => toggleOption("erase"),
    l: () => toggleOption("outline"),
    "[": () => setSize((size) => Math.floor(size / 1.25)),
    "]": () => setSize((size) => Math.ceil(size * 1.25)),
  };
  return { getTool, render, shortcuts };
}
