// Keeps a page up to date in place. What is selected, ticked or unfolded stays so.
"use strict";

const pause = 1000 * Number(document.currentScript.dataset.seconds);

// False if a selection has kept a part as it was.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return true;
  const isAlike = old.nodeType === Node.ELEMENT_NODE && old.nodeName === fresh.nodeName
    && old.childNodes.length === fresh.childNodes.length;
  if (!isAlike) {
    const selection = getSelection();
    if (!selection.isCollapsed && selection.containsNode(old, true)) return false;
    old.replaceWith(fresh);
    return true;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const children = [...fresh.childNodes];
  return [...old.childNodes].map((child, index) => update(child, children[index])).every(Boolean);
}

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  const text = response?.ok && await response.text().catch(() => null);
  if (text) {
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const boxes = () => [...document.querySelectorAll("[type=checkbox]")];
    const ticked = boxes().filter(box => box.checked).map(box => box.value);
    const isWhole = update(document.querySelector("main"), fresh.querySelector("main"));
    for (const box of boxes()) box.checked = ticked.includes(box.value);
    if (isWhole && !fresh.querySelector("script")) return;
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
