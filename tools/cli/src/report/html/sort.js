// SPDX-License-Identifier: MIT OR GPL-2.0
// A click on a heading sorts its table: figures from the greatest, names from A. Another reverses.
"use strict";
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const isFigure = heading.classList.contains("figure");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : isFigure;
    const cell = (row) => row.cells[heading.cellIndex];
    const compare = isFigure
      ? (a, b) => (cell(a).dataset.value ?? -1) - (cell(b).dataset.value ?? -1)
      : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });

    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
    for (const row of rows) body.append(row);
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  });
}
