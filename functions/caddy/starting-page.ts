import { type Handler, literal } from "./json.ts";

const RELOAD_SECONDS = 2;

// The bar's animation lasts one reload, so the page does not seem to flicker.
const page = (state: string): string => `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="${RELOAD_SECONDS}">
<link rel="icon" href="data:,">
<title>Your workspace is ${state}</title>
<style>
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2130; --soft: #5b6477; --line: #e2e5ec }
@media (prefers-color-scheme: dark) {
  :root { --page: #11141b; --card: #1b202b; --text: #eef1f7; --soft: #9ba4b8; --line: #2c3343 }
}
body { margin: 0; min-height: 100vh; display: grid; place-items: center; background: var(--page); color: var(--text);
  font: 16px/1.5 system-ui, sans-serif }
main { max-width: 24rem; margin: 1rem; padding: 2.5rem; border: 1px solid var(--line); border-radius: 1rem;
  background: var(--card); text-align: center }
h1 { margin: 0 0 .5rem; font-size: 1.35rem }
p { margin: 0 0 1.75rem; color: var(--soft) }
div { height: 4px; overflow: hidden; border-radius: 2px; background: var(--line) }
div::after { content: ""; display: block; width: 40%; height: 100%; border-radius: 2px; background: #3b74f0;
  animation: slide ${RELOAD_SECONDS}s ease-in-out infinite }
@keyframes slide { from { transform: translateX(-100%) } to { transform: translateX(250%) } }
@media (prefers-reduced-motion: reduce) { div::after { animation: none } }
</style>
<main role="status">
<h1>Your workspace is ${state}</h1>
<p>This page opens it as soon as it is ready.</p>
<div></div>
</main>
</html>
`;

const waitingPage = (state: string): Handler => ({
  handler: "static_response",
  status_code: 503,
  headers: {
    "Content-Type": ["text/html; charset=utf-8"],
    "Cache-Control": ["no-store"],
    "Retry-After": [String(RELOAD_SECONDS)],
  },
  body: literal(page(state)),
});

export const STARTING_PAGE = waitingPage("starting");
export const WAKING_PAGE = waitingPage("waking up");
