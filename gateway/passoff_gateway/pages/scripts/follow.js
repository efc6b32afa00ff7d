// How news of a job reaches a page.
//
// A browser allows six HTTP/1.1 connections to a host, over all its tabs, and a stream holds one. So only the tab that
// was last opened or looked at streams. It tells the others, which then ask once a second. (Web Locks would need HTTPS.)
// The stream is read with fetch: an EventSource hides the status, and gives up for good after one 502.

// The gateway repeats itself after 15 s, so a longer silence than this is a dead connection.
const SILENCE = 35000;
const FIRST_WORD = 8000;

export const hasEnded = (job) => ["finished", "failed", "canceled", "skipped"].includes(job.status);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// An integer that a double would round is kept as its digits.
export const parse = (text) =>
  JSON.parse(text, (_, value, raw) => (/^-?\d+$/.test(raw?.source) && !Number.isSafeInteger(value) ? raw.source : value));

// Yields each checkup, or null while the gateway cannot be reached. Returns if the job is no longer known.
export async function* checkups(url, query = "?words=1") {
  const tabs = new BroadcastChannel("passoff");
  let myTurn, request, timer;
  const giveUpIn = (ms) => {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), ms);
  };
  const setTurn = (mine) => {
    if (mine) tabs.postMessage(0);
    else if (myTurn) request?.abort();
    myTurn = mine;
  };
  const look = () => setTurn(!document.hidden);
  const looks = ["focus", "visibilitychange"];
  tabs.onmessage = () => setTurn(false);
  for (const type of looks) addEventListener(type, look);
  look();
  try {
    // A broken stream is followed by a plain checkup, which also gets past a proxy that holds streams back.
    for (let streaming = myTurn; ; streaming = myTurn && !streaming) {
      request = new AbortController();
      giveUpIn(FIRST_WORD);
      let job = null;
      try {
        const reply = await fetch(`${url}${streaming ? "/events" : ""}${query}`, { signal: request.signal });
        if (reply.status === 404 && !streaming) return;
        if (reply.ok && !streaming) job = parse(await reply.text());
        else if (reply.ok) yield* events(reply, () => giveUpIn(SILENCE));
      } catch {
        // The next plain checkup tells whether the gateway is there.
      }
      if (!streaming) {
        yield job;
        await sleep(1000);
      }
    }
  } finally {
    request.abort();
    tabs.close();
    for (const type of looks) removeEventListener(type, look);
  }
}

// Each event is a whole checkup, so of those that arrive together only the last matters.
async function* events(reply, heard) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    heard();
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    const last = lines.filter((line) => line.startsWith("data:")).pop();
    if (last) yield parse(last.slice(5));
  }
}
