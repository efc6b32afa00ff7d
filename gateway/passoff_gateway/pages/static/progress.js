// Keeps the progress page current. Numbers are set here. Headings, results and errors are drawn by the gateway,
// so they have one layout and are escaped in one place.

const ENDS = ["finished", "failed", "canceled", "skipped"];
const $ = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// How news of the job arrives. Yields each checkup, or null while the gateway cannot be reached.
// Ends when the job is no longer known.
async function* checkups(id) {
  for (;;) {
    let checkup = null;
    try {
      const reply = await fetch(`/checkup/${id}`, { signal: AbortSignal.timeout(10000) });
      if (reply.status === 404) return;
      if (reply.ok) checkup = await reply.json();
    } catch {
      // Told to the visitor as a lost connection.
    }
    yield checkup;
    await sleep(checkup && !document.hidden ? 500 : 2000);
  }
}

// `time_left` in words.py says the same.
function timeLeft(seconds) {
  if (seconds === null) return "";
  if (seconds < 5) return "A few seconds left";
  if (seconds < 90) return `About ${seconds} seconds left`;
  if (seconds < 90 * 60) return `About ${Math.round(seconds / 60)} minutes left`;
  return `About ${Math.round(seconds / 3600)} hours left`;
}

// A screen reader repeats a live region that is rewritten, even with the same words.
function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function move(job) {
  if (job.percent === null) $("bar").removeAttribute("value");
  else $("bar").value = job.percent;
  say("percent", job.percent === null ? "" : `${job.percent}%`);
  say("message", job.status === "finished" ? "Finished" : (job.waiting ?? job.message ?? ""));
  say("steps", job.total_steps ? `${job.current_step} of ${job.total_steps} done` : "");
  const left = ENDS.includes(job.status) ? "" : timeLeft(job.eta_seconds);
  say("outlook", job.position ? `Number ${job.position} in line` : left);
}

// Returns the status that the gateway drew, or null if it could not be asked.
async function redraw() {
  let fresh;
  try {
    const reply = await fetch(location.pathname, { signal: AbortSignal.timeout(10000) });
    if (!reply.ok) return null;
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    return null;
  }
  const outcome = fresh.getElementById("outcome");
  if (!outcome.isEqualNode($("outcome"))) $("outcome").replaceWith(outcome);
  document.title = fresh.title;
  document.querySelector(".meter").hidden = fresh.querySelector(".meter").hidden;
  say("heading", fresh.getElementById("heading").textContent);
  return ($("job").dataset.status = fresh.getElementById("job").dataset.status);
}

async function follow() {
  let drawn;
  for await (const job of checkups($("job").dataset.id)) {
    say("offline", job ? "" : "The connection is lost. Trying again…");
    if (!job) continue;
    move(job);
    const state = JSON.stringify([job.status, job.data]);
    if (state !== drawn && (await redraw()) === job.status) drawn = state;
    if (state === drawn && ENDS.includes(job.status)) return;
  }
  location.reload(); // The gateway's own page says that the job is gone.
}

follow();
