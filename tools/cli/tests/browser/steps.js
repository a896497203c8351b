// SPDX-License-Identifier: MIT OR GPL-2.0
// What main.rs does in the page. Each function returns what it saw.
//
// All steps run within the load event, after which Chromium prints the page, so nothing has to wait.
// They send the events themselves that the browser would send later.
"use strict";
const one = (selector) => document.querySelector(selector);
const visible = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
const texts = (selector) => visible(selector).map((element) => element.textContent);
const functions = () => texts("#functions td:last-child");
const title = () => one("dialog[open] h2").firstChild.textContent.trim();
const sort = (heading) => visible("#functions th button").find((button) => button.textContent === heading).click();

function type(text) {
  one("#search").value = text;
  one("#search").dispatchEvent(new Event("input"));
  return functions();
}

function click(name) {
  visible("#functions td a").find((link) => link.textContent === name).click();
  window.dispatchEvent(new Event("hashchange"));
}

function searchAndClick() {
  const seen = { all: functions(), scale: type("SCALE"), "two words": type(" double  scale") };
  seen["other tables"] = one("#levels").checkVisibility();
  type("<b>absent");
  seen.nothing = one("#found").textContent;
  seen.restored = type("").length;

  click("total(node const*)");
  seen.title = title();
  seen.hottest = texts("dialog .hottest td").filter((text, column) => text && column !== 4);
  seen.source = texts("dialog .source td").find((text) => text.includes("sum +=")).replace(/^\S+ /, "");
  seen.images = document.images.length;
  visible("dialog [data-jump]").find((target) => target.parentNode.textContent.startsWith("jne")).click();
  seen["jumped to"] = texts("dialog .reached td")[5];
  one("dialog button").click();
  seen["open after Close"] = one("dialog").open;
  click("total(node const*)");
  seen["open after another click"] = one("dialog").open;
  return seen;
}

function manyRows() {
  const times = {};
  const timed = (name, step) => {
    const start = name === "load" ? 0 : performance.now();
    step();
    // Asking for this makes the browser lay the page out.
    document.body.offsetHeight;
    times[name] = Math.round(performance.now() - start);
  };
  timed("load", () => {});
  const seen = { "at first": functions().length };
  timed("first search", () => type("f"));
  timed("clear", () => type(""));
  const scroller = one("#functions .scroll");
  scroller.scrollTop = scroller.scrollHeight;
  timed("scroll", () => scroller.dispatchEvent(new Event("scroll")));
  seen["after scrolling"] = functions().length;
  timed("sort by figure", () => sort("Latency"));
  sort("Latency");
  seen["least latency"] = functions()[0];
  timed("sort by name", () => sort("Function"));
  seen["by name"] = functions().slice(0, 3);
  timed("search", () => (seen.found = type("f987")));
  timed("open", () => click("f9879"));
  seen.title = title();
  return [seen, times];
}

function run(steps) {
  addEventListener("load", () => {
    let seen;
    try {
      seen = steps();
    } catch (error) {
      seen = error.stack;
    }
    document.body.removeAttribute("class");
    document.body.textContent = `RESULT ${JSON.stringify(seen)}`;
  });
}
