// Pointer gestures on the scan. The server rasterizes a stroke; until it answers, the stroke is drawn here.

import { createHtml } from "octaseg/elements.js";
import { getLayerStyle } from "octaseg/layers.js";
import { TOOL_STATE_NAMES } from "octaseg/tools.js";
import { setState, watchState } from "octaseg/url_state.js";
import "octaseg/vendor/konva.js";

const { Konva } = globalThis;
const DRAG_PIXELS = 12, CLOSE_PIXELS = 8;  // on the screen

// Points are [row, column] in scan pixels, with integers at their centres. `getView` returns the displayed
// {scan, version, layerNames}, or null; `submit` takes a version, a change and its label.
export function createDrawing(viewer, { getTool, getView, listPendingChanges, submit }) {
  const container = createHtml("div", { class: "drawing" }), hint = createHtml("div", { id: "hint" });
  viewer.viewport.append(container, hint);
  const stage = new Konva.Stage({ container, listening: false }), layer = new Konva.Layer({ listening: false, offset: { x: -0.5, y: -0.5 } });
  stage.add(layer);
  let gesture = null, cursor = null;  // a gesture is {tool, version, points, isPressed, isPolygon}

  function convertToScan({ clientX, clientY }) {
    const bounds = viewer.frame.getBoundingClientRect(), [height, width] = getView().scan.shape;
    return [((clientY - bounds.top) / bounds.height) * height - 0.5, ((clientX - bounds.left) / bounds.width) * width - 0.5].map((value) => Math.round(100 * value) / 100);
  }

  const computeScreenDistance = (first, second) => Math.hypot((first[0] - second[0]) * layer.scaleY(), (first[1] - second[1]) * layer.scaleX());

  function createStrokeShape(target, { points, radius, mode }, isClosed) {
    const layerName = target === "gradable" ? "excluded" : target, isErasing = mode === (target === "gradable" ? "add" : "erase");
    const colour = isErasing ? "#777" : `rgb(${getLayerStyle(layerName, getView().layerNames).colour})`;
    const coordinates = [points[0], ...points].flatMap(([row, column]) => [column, row]);
    const style = radius ? { strokeWidth: 2 * radius, opacity: 0.65 } : { strokeWidth: 2, strokeScaleEnabled: false, closed: isClosed, dash: [6, 4] };
    return new Konva.Line({ points: coordinates, stroke: colour, lineCap: "round", lineJoin: "round", ...style });
  }

  function render() {
    const tool = getTool(), view = getView();
    viewer.viewport.classList.toggle("editing", Boolean(tool));
    Object.assign(hint, { hidden: !tool, textContent: tool?.isErasing ? "Erasing; E paints" : tool?.hint ?? "" });
    layer.destroyChildren();
    const pendingStrokes = view?.scan.shape ? listPendingChanges(view.scan.id).filter((change) => change.stroke) : [];
    container.hidden = !(view?.scan.shape && (tool || pendingStrokes.length));
    if (container.hidden) return;
    const bounds = viewer.frame.getBoundingClientRect(), outer = viewer.viewport.getBoundingClientRect(), [height, width] = view.scan.shape;
    if (stage.width() !== outer.width || stage.height() !== outer.height) stage.size({ width: outer.width, height: outer.height });
    layer.setAttrs({ x: bounds.left - outer.left, y: bounds.top - outer.top, scaleX: bounds.width / width, scaleY: bounds.height / height });
    for (const { target, stroke } of pendingStrokes) layer.add(createStrokeShape(target, stroke, true));
    if (gesture) {
      const points = gesture.isPolygon && cursor ? [...gesture.points, cursor] : gesture.points;
      layer.add(createStrokeShape(gesture.tool.target, { ...gesture.tool, points }, false));
    }
    const addCircle = ([y, x], radius) => layer.add(new Konva.Circle({ x, y, radius, stroke: "#fff", strokeWidth: 1, strokeScaleEnabled: false, shadowBlur: 1 }));
    if (gesture?.isPolygon) addCircle(gesture.points[0], CLOSE_PIXELS / layer.scaleX());
    if (cursor && tool?.radius) addCircle(cursor, tool.radius);
  }

  function finishGesture() {
    if (!gesture || (!gesture.tool.radius && gesture.points.length < 3)) return;
    const { tool: { target, radius, mode, label }, version, points } = gesture;
    gesture = null;
    submit(version, { kind: "mask", target, stroke: { points, radius, mode } }, label);
  }

  function handlePointerDown(event) {
    const tool = getTool(), view = getView();
    if (!(tool && view && event.button === 0 && event.isPrimary)) return;
    const point = convertToScan(event);
    if (tool.name === "fovea") return submit(view.version, { kind: "fovea", point }, tool.label);
    if (gesture?.points.length > 2 && computeScreenDistance(point, gesture.points[0]) < CLOSE_PIXELS) return finishGesture();
    viewer.viewport.setPointerCapture(event.pointerId);
    gesture ??= { tool, version: view.version, points: [] };
    gesture.points.push(point);
    gesture.isPressed = true;
    render();
  }

  function handlePointerMove(event) {
    if (!(getTool() && getView())) return;
    cursor = convertToScan(event);
    if (gesture?.isPressed && event.isPrimary && computeScreenDistance(cursor, gesture.points.at(-1)) >= 2) gesture.points.push(cursor);
    render();
  }

  // A drag is a whole outline. After a click, each further click or drag extends a polygon.
  function handlePointerUp() {
    if (!gesture?.isPressed) return;
    gesture.isPressed = false;
    gesture.isPolygon ??= !gesture.tool.radius && gesture.points.every((point) => computeScreenDistance(point, gesture.points[0]) < DRAG_PIXELS);
    if (!gesture.isPolygon) finishGesture();
    if (gesture) gesture.isPolygon = true;  // the drag was a straight line
  }

  function cancelGesture() {
    gesture = null;
    render();
  }

  // Returns whether an outline was in progress.
  function removeLastPoint() {
    if (!gesture) return false;
    gesture.points.pop();
    gesture.points.length ? render() : cancelGesture();
    return true;
  }

  // Returns whether the fovea tool is active.
  function nudgeFovea(rowOffset, columnOffset) {
    const view = getView();
    if (getTool()?.name !== "fovea" || !view) return false;
    const pendingPoint = listPendingChanges(view.scan.id).findLast((change) => change.kind === "fovea")?.point;
    const [row, column] = pendingPoint ?? view.scan.fovea ?? view.scan.shape.map((size) => (size - 1) / 2);
    submit(view.version, { kind: "fovea", point: [row + rowOffset, column + columnOffset] }, "fovea");
    return true;
  }

  const listeners = {
    pointerdown: handlePointerDown,
    pointermove: handlePointerMove,
    pointerup: handlePointerUp,
    pointercancel: handlePointerUp,
    pointerleave: () => ((cursor = null), render()),
    dblclick: finishGesture,
    contextmenu: (event) => event.preventDefault(),
  };
  for (const [type, listener] of Object.entries(listeners)) viewer.viewport.addEventListener(type, listener);
  // In the capture phase, because a tool's button may still have the focus and would take the key.
  addEventListener("keydown", (event) => event.key === "Enter" && gesture && (event.preventDefault(), finishGesture()), true);
  viewer.stage.addEventListener("panzoomchange", render);
  new ResizeObserver(render).observe(viewer.viewport);
  watchState(["tool", "scan"], cancelGesture);
  watchState(TOOL_STATE_NAMES, render);
  watchState(["tool", "target"], () => getTool() && viewer.setLayerVisible(getTool().layer, true));
  const shortcuts = { Escape: () => (gesture ? cancelGesture() : setState({ tool: null })) };
  return { render, shortcuts, nudgeFovea, removeLastPoint, isDrawing: () => gesture !== null };
}
