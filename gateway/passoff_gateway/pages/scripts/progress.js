// Keeps the progress page current. Numbers are set here. Headings, results and errors are drawn by the gateway,
// so they have one layout and are escaped in one place.

import { checkups, hasEnded, sleep } from "./follow.js";
import { move, say } from "./meter.js";

const $ = (id) => document.getElementById(id);

// Returns whether the gateway could be asked.
async function redraw() {
  let fresh;
  try {
    const reply = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(10000) });
    if (!reply.ok) return false;
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    return false;
  }
  // A question has come or gone. Or the model has refused the form, which the gateway now shows in this page's place.
  if (fresh.getElementById("job")?.dataset.question !== $("job").dataset.question) return new Promise(() => location.reload());
  // Apart, so that a new early result does not take the cancel button from under a finger or the keyboard's focus.
  for (const id of ["outcome", "actions"]) {
    if (!fresh.getElementById(id).isEqualNode($(id))) $(id).replaceWith(fresh.getElementById(id));
  }
  document.title = fresh.title;
  $("meter").hidden = fresh.getElementById("meter").hidden;
  say($("heading"), fresh.getElementById("heading").textContent);
  $("job").dataset.status = fresh.getElementById("job").dataset.status;
  return true;
}

async function follow() {
  let drawn;
  for await (const job of checkups($("job").dataset.checkup, $("text"))) {
    say($("offline"), job ? "" : $("job").dataset.offline);
    if (!job) continue;
    move($, job);
    if (job.redirect) return location.replace(job.redirect);
    const state = JSON.stringify([job.status, job.data, job.undo, job.question]);
    if (state === drawn) continue;
    drawn = (await redraw()) && $("job").dataset.status === job.status ? state : null;
    if (drawn && hasEnded(job) && job.undo !== "running") return;
    // A job that publishes in a tight loop must not make the gateway draw a page for each value.
    await sleep(250);
  }
  // The gateway's own page says that the job is gone.
  location.reload();
}

follow();
