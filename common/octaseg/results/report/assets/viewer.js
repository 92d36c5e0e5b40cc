// The scan with its layers: zoom, pan, brightness and contrast.

import { createHtml, createLabel, setChildren } from "octaseg/elements.js";
import { createGridOverlay } from "octaseg/etdrs.js";
import { createLayerCanvases, getAspectRatio, getLayerStyle } from "octaseg/layers.js";
import { bindControl, getState, setState, watchState } from "octaseg/url_state.js";
import Panzoom from "octaseg/vendor/panzoom.js";

const MAX_ZOOM = 32, PAN_STEP_PIXELS = 80;

// `canPan` takes a pointerdown event. Layers in `initiallyHidden` stay hidden until the URL says otherwise.
export function createViewer(container, study, { initiallyHidden = [], canPan = () => true } = {}) {
  const frame = createHtml("div", { class: "image", id: "detail-image" }), stage = createHtml("div", { class: "stage" }, frame);
  const viewport = createHtml("div", { class: "viewport" }, stage), toggles = createHtml("div", { class: "toggles", id: "layers" });
  const zoomButton = createHtml("button", { id: "fit", title: "Fit the scan to the window (0)", onclick: () => resetZoom() }, "1.0×");
  const createSlider = (id, label) => createLabel(label, bindControl(createHtml("input", { type: "range", id, min: 25, max: 300, step: 5 }), id, "100"));
  container.append(viewport, createHtml("div", { class: "viewer-controls" }, toggles,
    createHtml("div", { class: "adjustments" }, createSlider("brightness", "Brightness"), createSlider("contrast", "Contrast"), zoomButton)));

  const panzoom = Panzoom(stage, { minScale: 1, maxScale: MAX_ZOOM, contain: "outside", step: 0.6, noBind: true, cursor: "", handleStartEvent() {} });
  const resetZoom = () => panzoom.reset({ animate: false });
  const panBy = (x, y) => panzoom.pan((x * PAN_STEP_PIXELS) / panzoom.getScale(), (y * PAN_STEP_PIXELS) / panzoom.getScale(), { relative: true });
  viewport.addEventListener("wheel", panzoom.zoomWithWheel, { passive: false });
  viewport.addEventListener("pointerdown", (event) => canPan(event) && panzoom.handleDown(event));
  document.addEventListener("pointermove", panzoom.handleMove);
  for (const type of ["pointerup", "pointercancel"]) document.addEventListener(type, panzoom.handleUp);
  stage.addEventListener("panzoomchange", ({ detail: { scale } }) => {
    zoomButton.textContent = `${scale.toFixed(1)}×`;
    stage.style.setProperty("--zoom", scale);
    stage.classList.toggle("magnified", scale > 2);
  });

  const getHiddenLayers = () => new Set(getState("hidden", initiallyHidden.join()).split(",").filter(Boolean));

  function setLayerVisible(name, isVisible) {
    const hiddenLayers = getHiddenLayers();
    isVisible ? hiddenLayers.delete(name) : hiddenLayers.add(name);
    setState({ hidden: [...hiddenLayers].join(), ...(isVisible && { overlays: null }) });
  }

  function applyDisplayState() {
    const hiddenLayers = getHiddenLayers(), isVisible = (name) => !hiddenLayers.has(name) && getState("overlays") !== "off";
    for (const layer of frame.querySelectorAll("[data-layer]")) layer.toggleAttribute("hidden", !isVisible(layer.dataset.layer));
    for (const checkbox of toggles.querySelectorAll("input")) checkbox.checked = isVisible(checkbox.value);
    const [brightness, contrast] = ["brightness", "contrast"].map((name) => Number(getState(name)) || 100);
    frame.style.setProperty("--filter", brightness === 100 && contrast === 100 ? "none" : `brightness(${brightness}%) contrast(${contrast}%)`);
  }

  // The toggles are replaced only if the layers differ, so that one with the focus keeps it.
  function updateToggles(names) {
    if (toggles.dataset.names === names.join()) return;
    toggles.dataset.names = names.join();
    setChildren(toggles, names.map((name) => {
      const { label, colour } = getLayerStyle(name, names), oninput = ({ target }) => setLayerVisible(name, target.checked);
      return createHtml("label", { class: "check" }, createHtml("input", { type: "checkbox", value: name, style: `accent-color: rgb(${colour})`, oninput }), label);
    }));
  }

  // `image` is an element, and `overlay` a result of `decodeOverlay` or null. The zoom is kept while the scan is the same.
  function showScan(scan, image, overlay) {
    const layers = [...createLayerCanvases(overlay), createGridOverlay(scan, study.ringRadiiMm)].filter(Boolean);
    if (frame.dataset.scanId !== scan.id && panzoom.getScale() !== 1) resetZoom();
    frame.dataset.scanId = scan.id;
    frame.style.setProperty("--aspect", getAspectRatio(scan));
    setChildren(frame, image, layers);
    updateToggles(layers.map((layer) => layer.dataset.layer));
    applyDisplayState();
  }

  watchState(["hidden", "overlays", "brightness", "contrast"], applyDisplayState);
  const toggleLayer = (name) => setLayerVisible(name, getHiddenLayers().has(name)), zoomIn = () => panzoom.zoomIn({ animate: false });
  const shortcuts = {
    "+": zoomIn,
    "=": zoomIn,
    "-": () => panzoom.zoomOut({ animate: false }),
    0: resetZoom,
    "Shift+ArrowLeft": () => panBy(1, 0),
    "Shift+ArrowRight": () => panBy(-1, 0),
    "Shift+ArrowUp": () => panBy(0, 1),
    "Shift+ArrowDown": () => panBy(0, -1),
    o: () => setState({ overlays: getState("overlays") ? null : "off" }),
    v: () => toggleLayer("vessel"),
    g: () => toggleLayer("grid"),
  };
  return { viewport, stage, frame, shortcuts, showScan, setLayerVisible };
}
