// SPDX-License-Identifier: MIT OR GPL-2.0
// Lays a flame graph out again for another weight or a zoom, and marks the frames that a search finds.
"use strict";
for (const section of document.querySelectorAll(".flame")) {
  const graph = section.querySelector(".frames");
  const buttons = [...section.querySelectorAll(".controls button")];
  const search = section.querySelector("input");
  const frames = [...graph.children].map((element) => ({
    element,
    row: Number(element.style.getPropertyValue("--row")),
    spans: element.dataset.spans.split(" ").map(Number),
  }));
  let weight = 0;
  let zoomed = frames[0];
  const start = (frame) => frame.spans[2 * weight];
  const width = (frame) => frame.spans[2 * weight + 1];
  const end = (frame) => start(frame) + width(frame);
  const amount = (value) =>
    `${value.toLocaleString("en")} ${buttons[weight].dataset.unit}, ${((100 * value) / width(frames[0])).toFixed(1)}%`;

  const layOut = () => {
    if (width(zoomed) === 0) zoomed = frames[0];
    let rows = 0;
    for (const frame of frames) {
      const left = Math.max(start(frame), start(zoomed)) - start(zoomed);
      const right = Math.min(end(frame), end(zoomed)) - start(zoomed);
      const { element } = frame;
      element.hidden = right <= left;
      if (element.hidden) continue;
      rows = Math.max(rows, frame.row + 1);
      element.style.left = `${(100 * left) / width(zoomed)}%`;
      element.style.width = `${(100 * (right - left)) / width(zoomed)}%`;
      element.classList.toggle("narrow", right - left < 0.02 * width(zoomed));
      element.classList.toggle("below", frame.row < zoomed.row);
      element.title = [element.textContent, element.dataset.object, amount(width(frame))].filter(Boolean).join("\n");
    }
    graph.style.setProperty("--rows", rows);
  };

  const find = () => {
    const wanted = search.value.trim().toLowerCase();
    let [sum, counted] = [0, 0];
    for (const frame of frames.slice(1)) {
      const matches = wanted !== "" && frame.element.textContent.toLowerCase().includes(wanted);
      frame.element.classList.toggle("found", matches);
      // A caller precedes its callees, and already counts their weight.
      if (matches && start(frame) >= counted) [sum, counted] = [sum + width(frame), end(frame)];
    }
    section.querySelector("output").textContent = wanted && amount(sum);
  };

  buttons.forEach((button, index) =>
    button.addEventListener("click", () => {
      weight = index;
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      layOut();
      find();
    }),
  );
  graph.addEventListener("click", (event) => {
    zoomed = frames.find((frame) => frame.element === event.target) ?? frames[0];
    layOut();
  });
  search.addEventListener("input", find);
  layOut();
}
