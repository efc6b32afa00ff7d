// Puts each error's sentence beside its field, in a form that someone else wrote.

import { make } from "./elements.js";

let notesMade = 0;

const segments = (control) => control.name.match(/[^.[\]]+/g) ?? [];
const isFilled = (control) => (/checkbox|radio/.test(control.type) ? control.checked : control.value.trim());

// The controls that come closest to the path: `tags` for tags/2, and both of two radio buttons.
function controlsAt(form, path) {
  let near = [...form.querySelectorAll(":is(input, select, textarea)[name]:not([type=hidden])")];
  let found = [];
  for (let [depth, part] of path.entries()) {
    if (/^\d+$/.test(part) && path[depth + 1]) {
      // The gateway drops blank rows, and counts the rest from 0.
      const rows = new Set(near.filter(isFilled).map((control) => segments(control)[depth]));
      part = [...rows].sort((a, b) => a - b)[part] ?? part;
    }
    near = near.filter((control) => segments(control)[depth] === part || control.name === part);
    if (near.length) found = near;
  }
  return found;
}

// Returns the sentences that have no field to stand beside. `undo` gets what puts the form back as it was.
export function markFields(form, errors, undo) {
  const set = (control, name, value) => {
    const before = control.getAttribute(name);
    control.setAttribute(name, value(before));
    undo.push(() => (before === null ? control.removeAttribute(name) : control.setAttribute(name, before)));
  };
  const unplaced = [];
  for (const { pointer, detail, label } of errors) {
    const path = pointer.split("/").slice(1);
    const names = path.map((part) => decodeURIComponent(part).replaceAll("~1", "/").replaceAll("~0", "~"));
    const controls = controlsAt(form, names);
    const last = controls.at(-1);
    if (!last) {
      unplaced.push(label ? `${label}: ${detail}` : detail);
      continue;
    }
    const note = make("span", "error", detail);
    note.id = `passoff-error-${++notesMade}`;
    // Inside a label, the sentence would become part of the field's name. A tick's label follows it.
    const labels = /checkbox|radio/.test(last.type) ? last.labels : [];
    (last.closest("label") ?? labels[0] ?? last).after(note);
    undo.push(() => note.remove());
    for (const control of controls) {
      set(control, "aria-invalid", () => "true");
      set(control, "aria-describedby", (before) => (before ? `${before} ${note.id}` : note.id));
    }
  }
  form.querySelector("[aria-invalid=true]")?.focus();
  return unplaced;
}
