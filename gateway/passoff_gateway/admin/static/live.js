// Keeps a page current: fetches it again, and changes only what differs. The gateway draws and escapes everything.
// What holds the keyboard's focus or selected text is never moved or removed, and selected text is never changed.

const EVERY = 2000;
const live = document.getElementById("live");
const offline = document.getElementById("offline");

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (!isSelected(node)) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  updateChildren(node, fresh);
}

// Children pair up by id, or else in order among their kind. So a row stays its job's, and Cancel never becomes Retry.
function updateChildren(parent, fresh) {
  const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) spare.get(kind(node))?.push(node) ?? spare.set(kind(node), [node]);
  const wanted = [...fresh.childNodes].map((twin) => {
    const node = spare.get(kind(twin))?.shift();
    if (node) update(node, twin);
    return node ?? twin;
  });
  for (const node of [...spare.values()].flat()) if (!isInUse(node)) node.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place || (node.parentNode === parent && isInUse(node))) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

// Returns what to tell the operator, if the page could not be brought up to date.
async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (reply.status === 401) return "You are signed out. Reload the page to sign in.";
    if (reply.status === 404) return "This job is no longer kept.";
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-live]");
    if (!reply.ok || !fresh) return "The service is not answering, so this page may be out of date.";
    if (live.checked) update(document.querySelector("[data-live]"), fresh);
    return "";
  } catch {
    return "The gateway cannot be reached, so this page may be out of date.";
  }
}

live.parentElement.hidden = !document.querySelector("[data-live]");
while (!live.parentElement.hidden) {
  await new Promise((resolve) => setTimeout(resolve, EVERY));
  if (document.hidden || !live.checked) continue;
  const trouble = await refresh();
  if (offline.textContent !== trouble) offline.textContent = trouble;
}
