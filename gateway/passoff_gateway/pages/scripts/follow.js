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

// Yields each checkup, or null while the gateway cannot be reached. Returns if the job is no longer known. The job's
// streamed text goes into `box`.
export async function* checkups(url, box, query = "?words=1") {
  const tabs = new BroadcastChannel("passoff");
  // `at` counts code points, as a string's index does not.
  const letters = [];
  let seen = 0;
  const change = ({ at, text, id }) => {
    const isAdded = seen && at === letters.length;
    letters.length = at;
    for (const letter of text) letters.push(letter);
    if (isAdded) box.append(text);
    else box.textContent = letters.join("");
    seen = id;
  };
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
        const reply = await fetch(`${url}${streaming ? "/events" : ""}${query}&text=1&after=${seen}`, request);
        if (reply.status === 404 && !streaming) return;
        if (reply.ok && !streaming) job = parse(await reply.text());
        else if (reply.ok) yield* events(reply, () => giveUpIn(SILENCE), change);
        if (job?.text) change(job.text);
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

// Of the checkups that arrive together, only the last matters.
async function* events(reply, heard, change) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    heard();
    const events = (rest + chunk.value).split("\n\n");
    let last;
    rest = events.pop();
    for (const event of events) {
      const [, id, data] = event.match(/(?:id: (\d+)\n)?data: ([^]*)/);
      if (id) change({ ...parse(data), id });
      else last = data;
    }
    if (last) yield parse(last);
  }
}
