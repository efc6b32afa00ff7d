// What a visitor sees of a post and its job on another site's page.

import { markFields } from "./fields.js";
import { OFFLINE, move, say } from "./meter.js";
import { make, show } from "./values.js";

// progress.html has the same headings.
const HEADINGS = {
  sending: "Sending",
  refused: "Not sent",
  queued: "Waiting to start",
  scheduled: "Waiting",
  started: "Working on it",
  finished: "All done",
  failed: "This did not finish",
  canceled: "Canceled",
  skipped: "Skipped",
};

export class Panel {
  undo = [];

  constructor(form) {
    this.form = form;
    this.root = make(
      "div",
      "panel",
      make("strong", "heading"),
      make(
        "div",
        "meter",
        make("div", "row", make("span", "message"), make("span", "percent")),
        Object.assign(make("progress", "bar"), { max: 100, ariaLabel: "Progress" }),
        make("div", "row", make("small", "steps"), make("small", "outlook")),
      ),
      make("div", "offline"),
      make("div", "problem"),
      make("div", "result"),
      Object.assign(make("button", "cancel", "Cancel"), { type: "button" }),
    );
    this.part("heading").role = this.part("offline").role = "status";
    this.part("problem").role = "alert";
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
    say(this.part("heading"), HEADINGS[job.status]);
    move(this.part, job);
    this.part("meter").hidden = /refused|failed|canceled|skipped/.test(job.status);
  }

  offline(lost) {
    say(this.part("offline"), lost ? OFFLINE : "");
  }

  // With nothing to call, there is no button.
  offerCancel(cancel) {
    Object.assign(this.part("cancel"), { onclick: cancel, hidden: !cancel });
  }

  problem(message, errors = []) {
    const sentences = [message, ...markFields(this.form, errors, this.undo)];
    this.part("problem").replaceChildren(...sentences.map((sentence) => make("div", "", sentence)));
  }

  // Early results, and in the end the result too.
  results({ data, result }, files) {
    const isRecord = result?.constructor === Object;
    const values = [isRecord ? { ...data, ...result } : data, isRecord ? null : result];
    const text = JSON.stringify(values);
    if (text === this.drawn) return;
    this.drawn = text;
    const some = values.filter((value) => !["null", "{}"].includes(JSON.stringify(value)));
    this.part("result").replaceChildren(...some.map((value) => show(value, files)));
  }
}
