// SPDX-License-Identifier: MIT OR GPL-2.0
// Sorts and searches the tables. Only the rows that have been scrolled to are in the document, since
// laying out thousands would take seconds.
"use strict";
class Rows {
  static STEP = 100;
  static names = new Intl.Collator("en", { numeric: true });

  #all;
  #words = [];

  constructor(section) {
    this.section = section;
    this.scroller = section.querySelector(".scroll");
    this.body = section.querySelector("tbody");
    this.scroller.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.scroller;
      if (scrollTop + 2 * clientHeight >= scrollHeight) this.#extend();
    });
    for (const heading of section.querySelectorAll("th")) heading.addEventListener("click", () => this.#sort(heading));
  }

  // Each row with the text that a search looks at. The later rows are parsed here, when first needed.
  get all() {
    if (this.#all) return this.#all;
    const later = document.createElement("template");
    later.innerHTML = this.section.querySelector("noscript")?.textContent ?? "";
    const rows = [...this.body.rows, ...later.content.querySelectorAll("tr")];
    this.matches = this.#all = rows.map((element) => {
      let [text, paths] = ["", ""];
      for (let cell = element.firstChild; cell; cell = cell.nextSibling) {
        text += `${cell.textContent}\n`;
        if (cell.title.startsWith("/")) paths += `${cell.title}\n`;
        else if (cell.className === "name") text += `${cell.title}\n`;
      }
      return { element, text: text.toLowerCase(), paths: paths.toLowerCase() };
    });
    return this.#all;
  }

  #extend() {
    this.all;
    const shown = this.body.rows.length;
    this.body.append(...this.matches.slice(shown, shown + Rows.STEP).map((row) => row.element));
  }

  // Shows the rows that have all of the words, and gives their number. A folder would match almost
  // every row, so only a word with a slash is looked for in whole paths.
  filter(words) {
    this.#words = words;
    const has = (row, word) => row.text.includes(word) || (word.includes("/") && row.paths.includes(word));
    this.matches = this.all.filter((row) => words.every((word) => has(row, word)));
    this.body.replaceChildren();
    this.scroller.scrollTop = 0;
    this.#extend();
    this.section.hidden = this.matches.length === 0;
    return this.matches.length;
  }

  // Figures from the greatest, names from A. A second click reverses that.
  #sort(heading) {
    const isFigure = heading.classList.contains("figure");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isFigure;
    const index = heading.cellIndex;
    for (const row of this.all) {
      const cell = row.element.children[index];
      row.key = isFigure ? Number(cell.getAttribute("data-value") ?? -1) : cell.textContent;
    }
    const compare = isFigure ? (a, b) => a - b : Rows.names.compare;
    this.all.sort((a, b) => (descending ? compare(b.key, a.key) : compare(a.key, b.key)));
    this.filter(this.#words);
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  }
}

{
  const tables = [...document.querySelectorAll("section.table")].map((section) => new Rows(section));
  const search = document.querySelector("#search");
  const find = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const count = tables.reduce((sum, table) => sum + table.filter(words), 0);
    document.body.classList.toggle("searching", words.length > 0);
    const found = count === 0 ? "No row" : count === 1 ? "1 row" : `${count.toLocaleString("en")} rows`;
    document.querySelector("#found").textContent = words.length > 0 ? found : "";
  };
  const clear = () => {
    search.value = "";
    find();
  };
  search.addEventListener("input", find);
  // A search hides most of what these lead to.
  document.querySelector("nav").addEventListener("click", ({ target }) => {
    if (target.hash && !document.querySelector(target.hash).offsetParent) clear();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    search.focus();
  });
  // The first search then need not wait for all tables.
  const prepare = (index) => index < tables.length && setTimeout(() => (tables[index].all, prepare(index + 1)), 50);
  prepare(0);
}
