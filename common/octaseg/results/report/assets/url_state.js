// The page's state, in the fragment of its URL. Controls write it and views watch it, so the two always agree.

const watchers = [];
let parameters = new URLSearchParams(location.hash.slice(1));

export const getState = (name, defaultValue = "") => parameters.get(name) ?? defaultValue;

// A value of null removes the name. With `replace`, Back skips the previous state.
export function setState(changes, { replace = true } = {}) {
  const previousText = String(parameters);
  for (const [name, value] of Object.entries(changes)) value === null ? parameters.delete(name) : parameters.set(name, value);
  if (String(parameters) === previousText) return;
  try {
    history[replace ? "replaceState" : "pushState"](null, "", `#${parameters}`);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;  // Safari limits the rate of updates; the next one includes this
  }
  notifyWatchers();
}

// Calls `callback` now, and whenever one of `names` changes.
export function watchState(names, callback) {
  watchers.push({ names, callback, key: getKey(names) });
  callback();
}

export function bindControl(control, name, defaultValue = "", dependentChanges = {}) {
  const isCheckbox = control.type === "checkbox";
  control.autocomplete = "off";  // otherwise the browser restores a value of its own after Back
  control.addEventListener("input", () => {
    const value = isCheckbox ? String(control.checked) : control.value;
    setState({ ...dependentChanges, [name]: value === defaultValue ? null : value });
  });
  watchState([name], () => {
    const value = getState(name, defaultValue);
    if (isCheckbox) control.checked = value === "true";
    else if (control.value !== value) control.value = value;
    if (control.selectedIndex === -1) control.value = defaultValue;  // the URL is from another study
  });
  return control;
}

const getKey = (names) => JSON.stringify(names.map((name) => parameters.get(name)));

function notifyWatchers() {
  for (const watcher of watchers) {
    if (watcher.key === getKey(watcher.names)) continue;
    watcher.key = getKey(watcher.names);
    watcher.callback();
  }
}

addEventListener("hashchange", () => {
  parameters = new URLSearchParams(location.hash.slice(1));
  notifyWatchers();
});
