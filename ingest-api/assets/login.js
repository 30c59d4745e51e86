// @ts-check
// Carries an address's fragment through a login. It may be a paste's key, so it stays in this tab.

{
  const KEPT = "spillway-fragment";
  const here = location.pathname + location.search;
  const destination = document.querySelector("[data-destination]")?.getAttribute("data-destination");

  try {
    const kept = JSON.parse(sessionStorage.getItem(KEPT) ?? "null");
    if (destination) {
      if (location.hash) sessionStorage.setItem(KEPT, JSON.stringify({ destination, fragment: location.hash }));
    } else if (kept) {
      sessionStorage.removeItem(KEPT);
      if (kept.destination === here && !location.hash) location.replace(kept.fragment);
    }
  } catch {
    // A browser that allows no storage loses only the fragment.
  }

  for (const link of document.querySelectorAll("a[data-login]")) {
    if (link instanceof HTMLAnchorElement) link.addEventListener("click", () => (link.hash = location.hash));
  }
}
