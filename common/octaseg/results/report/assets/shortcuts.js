// Keyboard shortcuts that work wherever the focus is, except in a control that needs the key.

const ARROW_KEYS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];

function isKeyForControl({ target, key }) {
  if (target.matches("input:not([type=checkbox], [type=range]), textarea, select")) return true;
  if (target.matches("[type=range]")) return ARROW_KEYS.includes(key);
  return target.matches("button, a, summary, input") && (key === "Enter" || key === " ");
}

// The names in `handlers` are such as "a", "?", "Shift+ArrowLeft" and "Control+z"; Control includes a Mac's Command.
export function addShortcuts(handlers, isActive) {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || !event.key || !isActive() || isKeyForControl(event)) return;
    const isAltGraph = event.getModifierState("AltGraph");  // types [ and ] on many layouts
    const hasControl = (event.ctrlKey || event.metaKey) && !isAltGraph, isCharacter = event.key.length === 1;
    const modifiers = [hasControl && "Control", event.altKey && !isAltGraph && "Alt", event.shiftKey && (hasControl || !isCharacter) && "Shift"];
    const handler = handlers[[...modifiers.filter(Boolean), isCharacter ? event.key.toLowerCase() : event.key].join("+")];
    if (!handler) return;
    event.preventDefault();
    handler(event);
  });
}

// A menu or slider that was set with the pointer gives the keys back. One that was reached with Tab keeps them.
let isPointerInput = false;
addEventListener("pointerdown", () => (isPointerInput = true), true);
addEventListener("keydown", ({ key }) => (isPointerInput &&= key !== "Tab"), true);
addEventListener("change", ({ target }) => isPointerInput && target.matches("select, [type=range]") && target.blur());
