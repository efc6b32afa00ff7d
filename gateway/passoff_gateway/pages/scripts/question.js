// A job's question on another site's page. It stands after the site's form, since forms cannot be nested.

import { fetchDrawn, make, page } from "./elements.js";
import { markFields } from "./fields.js";

export class Question {
  constructor(form, words) {
    this.form = form;
    this.words = words;
    this.root = Object.assign(make("div", "question"), { lang: words.lang, dir: words.dir });
    // Only the table, so that what has been typed stays.
    page(this.root, async (url) => {
      const shown = (await fetchDrawn(url))?.find((each) => each.matches(".passoff-shown"));
      if (shown) this.root.querySelector(".passoff-shown").replaceWith(shown);
    });
  }

  // Returns whether what is on show is current. `send` posts an answer, and resolves to the reply.
  async draw(question, url, send) {
    const state = JSON.stringify(question);
    if (state === this.state) return true;
    const drawn = question ? await fetchDrawn(url) : [];
    if (!drawn) return false;
    this.state = drawn.length ? state : undefined;
    this.root.replaceChildren(...drawn);
    if (!drawn.length) return !this.root.remove();
    const answer = this.root.querySelector("form");
    const problem = Object.assign(make("div", "problem"), { role: "alert" });
    const undo = [];
    answer.before(problem);
    answer.onsubmit = async (event) => {
      event.preventDefault();
      while (undo.length) undo.pop()();
      const reply = await send(new FormData(answer));
      if (!reply?.detail) return this.draw();
      const sentences = [reply.detail, ...markFields(answer, reply.errors ?? [], undo)];
      problem.replaceChildren(...sentences.map((sentence) => make("div", "", sentence)));
    };
    this.form.after(this.root);
    this.root.scrollIntoView({ block: "nearest" });
    return true;
  }
}
