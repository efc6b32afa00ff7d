// The bar and the words around it. templates/progress.html draws the same for a browser without scripts.

import { hasEnded } from "./follow.js";

export const OFFLINE = "The connection is lost. Trying again…";

// A screen reader repeats a live region that is rewritten, even with the same words.
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// `time_left` in formatting.py says the same.
function timeLeft(seconds) {
  if (seconds == null) return "";
  if (seconds < 5) return "A few seconds left";
  if (seconds < 90) return `About ${seconds} seconds left`;
  if (seconds < 90 * 60) return `About ${Math.round(seconds / 60)} minutes left`;
  return `About ${Math.round(seconds / 3600)} hours left`;
}

// `part` finds an element by its name.
export function move(part, job) {
  if (job.percent == null) part("bar").removeAttribute("value");
  else part("bar").value = job.percent;
  say(part("percent"), job.percent == null ? "" : `${job.percent}%`);
  say(part("message"), job.status === "finished" ? "Finished" : (job.waiting ?? job.message ?? ""));
  say(part("steps"), job.total_steps ? `${job.current_step} of ${job.total_steps} done` : "");
  const left = hasEnded(job) ? "" : timeLeft(job.eta_seconds);
  say(part("outlook"), job.position ? `Number ${job.position} in line` : left);
}
