// @ts-check
// Fetches the page again and swaps the parts that are marked data-live. The filter's fields are left alone.
"use strict";

/** @type {number} */
const everyMs = 5000;
/** @type {number} */
let updatedAt = Date.now();
/** @type {string} */
let title = document.title;
/** @type {boolean} */
let failed = false;

/** @param {Document} fresh @returns {void} */
function swapIn(fresh) {
  for (const opened of document.querySelectorAll("details[open]")) {
    fresh.getElementById(opened.id)?.setAttribute("open", "");
  }
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next) throw new Error("this is not the status page, as when the login has expired");
    // Someone may be copying a command, so only a part that has changed is replaced.
    if (!part.isEqualNode(next)) part.replaceWith(next);
  }
  title = fresh.title;
}

/** @returns {void} */
function showAge() {
  const seconds = Math.round((Date.now() - updatedAt) / 1000);
  const age = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  const isStale = failed || seconds > 60;
  const label = /** @type {HTMLElement} */ (document.getElementById("age"));
  label.textContent = isStale ? `Out of date: last updated ${age} ago.` : `Updated ${age} ago.`;
  label.className = isStale ? "stale" : "";
  document.title = isStale ? `(out of date) ${title}` : title;
}

/** @returns {Promise<void>} */
async function refresh() {
  const began = Date.now();
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    if (!response.ok) throw new Error(response.statusText);
    swapIn(new DOMParser().parseFromString(await response.text(), "text/html"));
    [updatedAt, failed] = [began, false];
  } catch {
    failed = true;
  }
  showAge();
  // An open tab must not keep the service of a large fleet busy.
  setTimeout(refresh, Math.min(30000, Math.max(everyMs, 20 * (Date.now() - began))));
}

showAge();
setInterval(showAge, 1000);
setTimeout(refresh, everyMs);
