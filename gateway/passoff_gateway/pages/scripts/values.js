// Lays a result out on another site's page. Text only ever becomes text nodes.

const MOST = 200;

export function make(tag, name, ...children) {
  const element = document.createElement(tag);
  if (name) element.className = `passoff-${name}`;
  element.append(...children);
  return element;
}

// `label` in formatting.py says the same.
export function label(name) {
  if (!/^[a-z][a-z0-9_-]*$/.test(name)) return name;
  const words = name.replace(/[_-]+/g, " ");
  return words.replace(/\b(id|url|api|csv|pdf|sku|ip|uuid)(?=s?\b)|^./g, (start) => start.toUpperCase());
}

// `files` is the URL under which this job's downloads are. downloads.py has the same rule.
function download(text, files) {
  const name = text.startsWith(files.pathname) && text.slice(files.pathname.length);
  if (!name || !/^[\w.~%-]+$/.test(name)) return;
  try {
    return Object.assign(make("a", "download", decodeURIComponent(name)), { href: files + name });
  } catch {
    // Not percent-encoding, so not one of ours.
  }
}

export function show(value, files) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  if (typeof value !== "object") return download(`${value}`, files) ?? `${value}`;
  const entries = Object.entries(value ?? {});
  if (!entries.length) return "None";
  const isList = Array.isArray(value);
  const all = make(isList ? "ul" : "dl", "values");
  for (const [key, inner] of entries.slice(0, MOST)) {
    if (!isList) all.append(make("dt", "", label(key)));
    all.append(make(isList ? "li" : "dd", "", show(inner, files)));
  }
  return entries.length > MOST ? make("div", "", all, `And ${entries.length - MOST} more.`) : all;
}
