/** The HTML around every page: ours, or the operator's PAGE_TEMPLATE. */

const REQUIRED_SLOTS = ["title", "advice", "detail", "action"] as const;
type Slot = (typeof REQUIRED_SLOTS)[number] | "look";

const SLOT = new RegExp(`\\{\\{\\s*(${REQUIRED_SLOTS.join("|")}|look)\\s*\\}\\}`, "gi");
const MAX_KIB = 64;

export function parseTemplate(html: string): string {
  const size = Buffer.byteLength(html);
  if (size > MAX_KIB * 1024) throw new Error(`has ${size} bytes, and the limit is ${MAX_KIB} KiB`);
  const found = [...html.replace(/<!--.*?(-->|$)/gs, "").matchAll(SLOT)].map(([, name]) => name?.toLowerCase());
  const missing = REQUIRED_SLOTS.filter((name) => !found.includes(name));
  if (missing.length > 0)
    throw new Error(`the HTML lacks ${missing.map((name) => `{{${name}}}`).join(", ")} outside its comments`);
  return html;
}

/** Fills the slots, and passes the HTML between them through `asText`. */
export const fillTemplate = (
  template: string | undefined,
  slots: Record<Slot, string>,
  asText = (html: string) => html,
): string =>
  (template ?? OUR_TEMPLATE)
    .split(SLOT)
    .map((part, index) => (index % 2 === 0 ? asText(part) : slots[part.toLowerCase() as Slot]))
    .join("");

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
  font-size: .85rem; overflow-wrap: anywhere }
samp:empty { display: none }
a, button { display: inline-block; margin-top: 1.5rem; padding: .55rem 1.25rem; border: 0; border-radius: .5rem;
  background: #2f62d6; color: #fff; font: inherit; font-weight: 600; text-decoration: none; cursor: pointer }
div { width: 3rem; height: 4px; margin: 0 auto 1.5rem; overflow: hidden; border-radius: 2px; background: var(--soft) }
.broken div { background: #e5484d }
.home { width: min(44rem, 100vw - 2rem); margin: 1rem 0; padding: 1.75rem min(2rem, 5vw) }
.home div { display: none }
.waiting div { width: 9rem; background: var(--line) }
.waiting div::after { content: ""; display: block; width: 40%; height: 100%; border-radius: 2px; background: #3b74f0;
  animation: slide 2s ease-in-out infinite }
@keyframes slide { from { transform: translateX(-100%) } to { transform: translateX(250%) } }
@media (prefers-reduced-motion: reduce) { .waiting div::after { animation: none } }
`;

/** The page loads nothing from any other address. */
const OUR_TEMPLATE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{{title}}</title>
<style>${STYLE}</style>
<main class="{{look}}"><div></div><h1>{{title}}</h1><p>{{advice}}</p><samp>{{detail}}</samp>{{action}}</main>
</html>`.replace(/\n\s*/g, " ");
