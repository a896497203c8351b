// SPDX-License-Identifier: MIT OR GPL-2.0
// Shows the function that the address names, so that links and the browser's Back button work.
"use strict";
{
  const dialog = document.querySelector("dialog");
  const view = dialog.querySelector("div");
  const show = () => {
    const stored = document.querySelector(`noscript[data-id="${CSS.escape(location.hash.slice(1))}"]`);
    if (!stored) return dialog.close();
    view.innerHTML = stored.textContent;
    if (!dialog.open) dialog.showModal();
    view.querySelector(".hottest")?.scrollIntoView({ block: "center" });
  };
  addEventListener("hashchange", show);
  const close = () => {
    dialog.close();
    // Without this, a second click on the same function would not change the address.
    history.replaceState(null, "", "#");
  };
  dialog.addEventListener("cancel", close);
  dialog.addEventListener("click", ({ target }) => {
    if (target === dialog || target.matches("button")) return close();
    const address = target.dataset.jump;
    if (!address) return;
    view.querySelector(".reached")?.classList.remove("reached");
    const row = view.querySelector(`[data-address="${address}"]`);
    row?.classList.add("reached");
    row?.scrollIntoView({ block: "nearest" });
  });
  show();
}
