// SPDX-License-Identifier: MIT OR GPL-2.0
// What main.rs does in the page. Each function returns what it saw.
"use strict";
const one = (selector) => document.querySelector(selector);
const visible = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
const texts = (selector) => visible(selector).map((element) => element.textContent);
const functions = () => texts("#functions td:last-child");
const next = (target, event) => new Promise((done) => target.addEventListener(event, done, { once: true }));
const title = () => one("dialog[open] h2").firstChild.textContent.trim();
const sort = (heading) => visible("#functions th button").find((button) => button.textContent === heading).click();

function type(text) {
  one("#search").value = text;
  one("#search").dispatchEvent(new Event("input"));
  return functions();
}

async function open(name) {
  visible("#functions td a").find((link) => link.textContent === name).click();
  await next(window, "hashchange");
}

async function searchAndClick() {
  const seen = { all: functions(), scale: type("SCALE"), "two words": type(" double  scale") };
  seen["other tables"] = one("#levels").checkVisibility();
  type("<b>absent");
  seen.nothing = one("#found").textContent;
  seen.restored = type("").length;

  await open("total(node const*)");
  seen.title = title();
  seen.hottest = texts("dialog .hottest td").filter((text, column) => text && column !== 4);
  seen.source = texts("dialog .source td").find((text) => text.includes("sum +=")).replace(/^\S+ /, "");
  seen.images = document.images.length;
  visible("dialog [data-jump]").find((target) => target.parentNode.textContent.startsWith("jne")).click();
  seen["jumped to"] = texts("dialog .reached td")[5];
  one("dialog button").click();
  seen["open after Close"] = one("dialog").open;
  await open("total(node const*)");
  seen["open after another click"] = one("dialog").open;
  return seen;
}

async function manyRows() {
  const seen = { "at first": functions().length };
  const scroller = one("#functions .scroll");
  scroller.scrollTop = scroller.scrollHeight;
  // The browser would send this with its next frame, which a clock that stands still may never bring.
  scroller.dispatchEvent(new Event("scroll"));
  seen["after scrolling"] = functions().length;
  sort("Latency");
  sort("Latency");
  seen["least latency"] = functions()[0];
  sort("Function");
  seen["by name"] = functions().slice(0, 3);
  seen.found = type("f987");
  await open("f9879");
  seen.title = title();
  return seen;
}

async function run(steps) {
  // Until the page has loaded, a link replaces the current entry of its history.
  await next(window, "load");
  const seen = await steps().catch((error) => error.stack);
  document.body.removeAttribute("class");
  document.body.textContent = `RESULT ${JSON.stringify(seen)}`;
}
