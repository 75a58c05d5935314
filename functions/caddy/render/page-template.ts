/** The words and the look of one page. Each may be a placeholder. */
export interface PageContent {
  title: string;
  advice: string;
  /** `waiting` has a moving bar, `broken` a red one, and `closed` a grey one. */
  look: string;
  /** The seconds after which it loads again, or nothing. */
  refresh: string;
  /** A line in small type, or nothing. */
  cause: string;
}

// The bar's animation lasts one refresh, so the page does not seem to flicker.
const STYLE = `
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2130; --soft: #555e72; --line: #e2e5ec }
@media (prefers-color-scheme: dark) {
  :root { --page: #11141b; --card: #1b202b; --text: #eef1f7; --soft: #a3acbf; --line: #2c3343 }
}
body { margin: 0; min-height: 100vh; display: grid; place-items: center; background: var(--page); color: var(--text);
  font: 16px/1.5 system-ui, sans-serif }
main { box-sizing: border-box; width: min(28rem, 100vw - 2rem); padding: 2.25rem 2rem; border: 1px solid var(--line);
  border-radius: 1rem; background: var(--card); text-align: center }
h1 { margin: 0 0 .5rem; font-size: 1.3rem; line-height: 1.3; text-wrap: balance }
p { margin: 0; color: var(--soft); text-wrap: pretty }
samp { display: block; margin-top: 1.25rem; padding: .6rem .75rem; border-radius: .5rem; background: var(--page);
  font-size: .85rem }
samp:empty { display: none }
div { width: 3rem; height: 4px; margin: 0 auto 1.5rem; overflow: hidden; border-radius: 2px; background: var(--soft) }
.broken div { background: #e5484d }
.waiting div { width: 9rem; background: var(--line) }
.waiting div::after { content: ""; display: block; width: 40%; height: 100%; border-radius: 2px; background: #3b74f0;
  animation: slide 2s ease-in-out infinite }
@keyframes slide { from { transform: translateX(-100%) } to { transform: translateX(250%) } }
@media (prefers-reduced-motion: reduce) { .waiting div::after { animation: none } }
`;

/** One line, with no outside resource. `escaped` is applied to the style, whose braces Caddy might read. */
export const pageHtml = (
  { title, advice, look, refresh, cause }: PageContent,
  escaped = (style: string) => style,
): string =>
  `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="${refresh}">
<link rel="icon" href="data:,">
<title>${title}</title>
<style>${escaped(STYLE)}</style>
<main class="${look}"><div></div><h1>${title}</h1><p>${advice}</p><samp>${cause}</samp></main>
</html>`.replace(/\n\s*/g, " ");
