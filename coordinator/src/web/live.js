// Keeps a page up to date in place. Whatever has not changed stays selected, ticked or unfolded.
"use strict";

const pause = 1000 * Number(document.currentScript.dataset.seconds);
const lost = Object.assign(document.createElement("p"), { id: "lost", className: "alert", role: "status" });
let heardAt = new Date();

// What a node stands for, whatever its place. A job's row begins with its number, and a folded part with its title.
function key(node) {
  const isNamed = ["TR", "DETAILS", "FIGURE"].includes(node.nodeName);
  return `${node.nodeName} ${isNamed ? node.firstChild?.textContent : node.getAttribute?.("action") ?? ""}`;
}

// For each fresh child, the old one that is to become it, if any.
function counterparts(old, fresh) {
  const left = Map.groupBy(old.childNodes, key);
  const take = (child, fits) => {
    const rivals = left.get(key(child)) ?? [];
    const place = rivals.findIndex(fits);
    return place < 0 ? null : rivals.splice(place, 1)[0];
  };
  const equal = fresh.map(child => take(child, rival => rival.isEqualNode(child)));
  return fresh.map((child, index) => equal[index] ?? take(child, () => true));
}

// Afterwards `old` shows all that `fresh` does, and nothing else.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old.nodeType !== Node.ELEMENT_NODE) return fresh;
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open") old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  const wanted = counterparts(old, children).map((own, at) => own ? update(own, children[at]) : children[at]);
  const kept = new Set(wanted);
  for (const child of [...old.childNodes]) if (!kept.has(child)) child.remove();
  // A node that moves loses its selection, so the others move around that one.
  const still = wanted.find(it => it.contains(getSelection().anchorNode)) ?? wanted.find(it => it.parentNode === old);
  if (!still) {
    old.append(...wanted);
    return old;
  }
  const middle = wanted.indexOf(still);
  for (let at = middle - 1; at >= 0; at--) {
    if (wanted[at + 1].previousSibling !== wanted[at]) wanted[at + 1].before(wanted[at]);
  }
  for (let at = middle + 1; at < wanted.length; at++) {
    if (wanted[at - 1].nextSibling !== wanted[at]) wanted[at - 1].after(wanted[at]);
  }
  return old;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(4 * pause) }).catch(() => null);
  const text = response?.ok && await response.text().catch(() => null);
  if (text) {
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const isLive = fresh.querySelector("script");
    update(document.querySelector("main"), fresh.querySelector("main"));
    lost.remove();
    heardAt = new Date();
    if (!isLive) return;
  } else {
    const cause = response ? `The coordinator has refused this page (${response.status})` : "The coordinator does not answer";
    lost.textContent = `${cause}. What you see is from ${heardAt.toLocaleTimeString()}.`;
    document.body.prepend(lost);
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
