// One form on another site's page, from its post to the end of its job.

import { checkups, hasEnded, parse, sleep } from "./follow.js";
import { Panel } from "./panel.js";
import { Question } from "./question.js";

// The gateway fills this in: the words of each language in use, and the language of each function that has its own.
const [LANGUAGES, FUNCTIONS] = PASSOFF_WORDS;

export class Journey {
  constructor(form) {
    this.form = form;
    // A field named "action" would hide the property.
    this.action = new URL(form.getAttribute("action"), document.baseURI);
    // Its query goes with every request, as it may hold a ticket.
    this.action.searchParams.set("words", 1);
    this.words = LANGUAGES[FUNCTIONS[this.action.pathname.split("/").pop()]] ?? LANGUAGES[""];
    const twins = [...document.forms].filter((other) => other.getAttribute("action") === form.getAttribute("action"));
    this.slot = `passoff ${location.pathname} ${this.action.pathname} ${twins.indexOf(form)}`;
    try {
      this.kept = JSON.parse(sessionStorage.getItem(this.slot));
    } catch {
      // Storage is switched off. All works but picking the job up after a reload.
    }
    this.key = this.kept?.key;
    // Sending a form again untouched is a repeat. Filling it in again, even with the same words, is not.
    for (const type of ["input", "reset"]) form.addEventListener(type, () => this.kept || (this.key = null));
    if (this.kept?.id) this.run(() => this.follow(this.kept.id));
  }

  keep(kept) {
    this.kept = kept;
    try {
      if (kept) sessionStorage.setItem(this.slot, JSON.stringify(kept));
      else sessionStorage.removeItem(this.slot);
    } catch {
      // As above.
    }
  }

  // Returns false if a listener called preventDefault().
  fire(type, detail) {
    return this.form.dispatchEvent(new CustomEvent(`passoff:${type}`, { detail, bubbles: true, cancelable: true }));
  }

  async run(work) {
    if (this.busy) return;
    this.busy = true;
    this.panel?.remove();
    this.panel = new Panel(this.form, this.words);
    this.panel.draw({ status: this.kept?.id ? "scheduled" : "sending" });
    this.panel.offerCancel();
    try {
      await work();
    } finally {
      this.panel.offerCancel();
      this.busy = false;
    }
  }

  async submit(submitter) {
    const body = new FormData(this.form, submitter);
    // Not randomUUID, which needs HTTPS.
    this.key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    if (!body.get("_key")) body.set("_key", this.key);
    // If the reply is lost, the next try must carry the same key.
    this.keep({ key: this.key });
    this.panel.root.scrollIntoView({ block: "nearest" });
    const reply = await this.post(body);
    if (!reply) return this.panel.draw({ status: "canceled" });
    if (!reply.id) return this.refuse(reply);
    this.keep({ key: this.key, id: reply.id });
    this.fire("accepted", reply);
    await this.follow(reply.id);
  }

  // Resolves to the checkup, a problem, or nothing if the visitor stopped it. fetch cannot report an upload's progress.
  post(body, url = this.action) {
    return new Promise((resolve) => {
      const request = new XMLHttpRequest();
      request.open("POST", url);
      request.setRequestHeader("Accept", "application/json");
      // Listening to the upload costs a preflight, so only when there is a file.
      if ([...body.values()].some((value) => value.size)) {
        this.panel.offerCancel(() => request.abort());
        request.upload.onprogress = ({ loaded, total }) => {
          const percent = Math.floor((100 * loaded) / total);
          const shown = (percent / 100).toLocaleString(this.words.lang, { style: "percent" });
          this.panel.draw({ status: "sending", percent, words: { message: this.words.uploading, percent: shown } });
          // From here on there may be a job, which hanging up would not stop.
          if (loaded === total) this.panel.offerCancel();
          this.fire("upload", { loaded, total });
        };
      }
      request.onabort = () => resolve();
      request.onload = request.onerror = () => {
        const { status } = request;
        try {
          resolve(parse(request.response));
        } catch {
          // A proxy's own refusal is not JSON.
          resolve({ status, detail: status === 413 ? this.words.tooMuch : this.words.unreachable });
        }
      };
      request.send(body);
    });
  }

  refuse(problem) {
    this.panel.draw({ status: "refused" });
    if (this.fire("refused", problem)) this.panel.problem(problem.detail ?? this.words.unreachable, problem.errors);
  }

  async follow(id) {
    const { panel } = this;
    const query = this.action.search;
    const at = (path) => new URL(path, this.action);
    // The outcome arrives as a checkup. If the request is lost, the button is still there.
    const cancel = () => fetch(at(`../jobs/${id}/cancel${query}`), { method: "POST" }).catch(() => panel.offline(true));
    const question = new Question(this.form, this.words);
    let drawn = "[{},null]";
    for await (const job of checkups(at(`../checkup/${id}`), panel.part("stream"), query)) {
      panel.offline(!job);
      if (!job) continue;
      panel.offerCancel(job.cancelable ?? cancel);
      panel.draw(job);
      const answer = (body) => this.post(body, at(job.question.url + query));
      while (!(await question.draw(job.question, at(`../checkup/${id}/question${query}`), answer))) await sleep(1000);
      this.fire("progress", job);
      if (hasEnded(job)) {
        this.keep();
        if (!this.fire("end", job)) return;
        if (job.redirect) return location.assign(at(job.redirect));
        if (job.error) panel.problem(job.error.message, job.error.errors);
      }
      const values = JSON.stringify([job.data, job.result]);
      while (values !== drawn) {
        if (await panel.results(at(`../checkup/${id}/result${query}`))) drawn = values;
        panel.offline(values !== drawn);
        // A job that publishes in a tight loop must not make the gateway draw each value.
        if (values !== drawn || !hasEnded(job)) await sleep(values === drawn ? 250 : 1000);
      }
      if (hasEnded(job)) return;
    }
    // The job is no longer kept, so the page goes back to a plain form.
    this.keep();
    question.root.remove();
    panel.remove();
    this.form.removeAttribute("data-passoff-status");
  }
}
