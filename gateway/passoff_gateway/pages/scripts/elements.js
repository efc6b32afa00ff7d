// Elements on another site's page. Text only ever becomes text nodes.

export function make(tag, name, ...children) {
  const element = document.createElement(tag);
  if (name) element.className = `passoff-${name}`;
  element.append(...children);
  return element;
}

// Resolves to what the gateway has drawn, or to nothing if it cannot be had. Unlike DOMParser, this is open to a page
// that requires Trusted Types.
export function fetchDrawn(url) {
  return new Promise((resolve) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "document", timeout: 20000 });
    request.open("GET", url);
    request.onloadend = () => {
      if (request.status === 404) return resolve([]);
      const body = request.status === 200 && request.response?.body;
      if (!body) return resolve();
      for (const each of body.querySelectorAll("*")) {
        if (each.className) each.className = each.className.replace(/\S+/g, "passoff-$&");
        // Addresses are from the gateway's root.
        for (const name of ["href", "src"]) if (each[name]) each[name] += "";
      }
      resolve([...body.children]);
    };
    request.send();
  });
}

// `load` draws another page of a table in `box`.
export function page(box, load) {
  box.onclick = async (event) => {
    if (!event.target.matches(".passoff-pager a")) return;
    event.preventDefault();
    await load(event.target.href);
    document.getElementById(event.target.hash.slice(1))?.scrollIntoView();
  };
}
