// What a visitor sees of a post and its job on another site's page.

import { fetchDrawn, make, page } from "./elements.js";
import { markFields } from "./fields.js";
import { move, say } from "./meter.js";

export class Panel {
  undo = [];

  constructor(form, words) {
    this.form = form;
    this.words = words;
    this.root = make(
      "div",
      "panel",
      make("strong", "heading"),
      make(
        "div",
        "meter",
        make("div", "row", make("span", "message"), make("span", "percent")),
        Object.assign(make("progress", "bar"), { max: 100, ariaLabel: words.progress }),
        make("div", "row", make("small", "steps"), make("small", "outlook")),
      ),
      make("div", "offline"),
      make("div", "problem"),
      make("div", "stream"),
      make("div", "result"),
      Object.assign(make("button", "cancel", words.cancel), { type: "button" }),
    );
    this.part("heading").role = this.part("offline").role = "status";
    this.part("problem").role = "alert";
    Object.assign(this.root, { lang: words.lang, dir: words.dir });
    page(this.part("result"), (url) => this.results(url));
    (form.querySelector("[data-passoff-panel]") ?? form).append(this.root);
  }

  part = (name) => this.root.querySelector(`.passoff-${name}`);

  remove() {
    while (this.undo.length) this.undo.pop()();
    this.root.remove();
  }

  // Takes a checkup, or a stand-in with the status "sending" or "refused".
  draw(job) {
    this.form.setAttribute("data-passoff-status", job.status);
    say(this.part("heading"), job.words?.heading ?? this.words[job.status]);
    move(this.part, { words: {}, ...job });
    this.part("meter").hidden = /refused|failed|canceled|skipped/.test(job.status) || !!job.question;
  }

  offline(lost) {
    say(this.part("offline"), lost ? this.words.offline : "");
  }

  // With nothing to call, there is no button.
  offerCancel(cancel) {
    Object.assign(this.part("cancel"), { onclick: cancel, hidden: !cancel });
  }

  problem(message, errors = []) {
    const sentences = [message, ...markFields(this.form, errors, this.undo)];
    this.part("problem").replaceChildren(...sentences.map((sentence) => make("div", "", sentence)));
  }

  // Early results, and in the end the result too. Returns whether they could be had.
  async results(url) {
    const drawn = await fetchDrawn(url);
    if (drawn) this.part("result").replaceChildren(...drawn);
    return drawn;
  }
}
