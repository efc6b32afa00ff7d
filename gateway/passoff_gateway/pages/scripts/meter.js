// The bar and the words around it. The gateway sends the words with each checkup: see words.py.

// A screen reader repeats a live region that is rewritten, even with the same words.
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// `part` finds an element by its name.
export function move(part, { percent, words }) {
  if (percent == null) part("bar").removeAttribute("value");
  else part("bar").value = percent;
  for (const name of ["percent", "message", "steps", "outlook"]) say(part(name), words[name] ?? "");
}
