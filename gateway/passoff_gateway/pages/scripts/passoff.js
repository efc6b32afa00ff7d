// /passoff.js: gives each <form data-passoff> on another site its errors, progress and result in place.

import { Journey } from "./journey.js";
import sheet from "./passoff.css" with { type: "css" };

const journeys = new WeakMap();

function journeyOf(form) {
  if (!journeys.has(form)) journeys.set(form, new Journey(form));
  return journeys.get(form);
}

// A strict content security policy refuses a <style> element, but not a sheet that a script has made.
document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];

// On the window, so that it comes after the site's own checks, and covers forms that are added later.
addEventListener("submit", (event) => {
  const { target, submitter } = event;
  if (event.defaultPrevented || !target.matches("[data-passoff]") || submitter?.hasAttribute("formaction")) return;
  event.preventDefault();
  const journey = journeyOf(target);
  journey.run(() => journey.submit(submitter));
});

const pickUp = () => document.querySelectorAll("form[data-passoff]").forEach(journeyOf);
if (document.readyState === "loading") addEventListener("DOMContentLoaded", pickUp);
else pickUp();
