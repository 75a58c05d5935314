/** The home page as HTML, inside the template of all our pages. It needs no script. */
import { escapeHtml } from "../../render/pages.ts";
import { fillTemplate } from "../../settings/page-template.ts";
import type { Workspace } from "./list.ts";

export interface Home {
  user: string;
  signOutURL: string | undefined;
  /** False if a namespace could not be read. */
  complete: boolean;
  workspaces: Workspace[];
}

/** Any tenant can name anyone, any number of times. */
const MAX_SHOWN = 500;
const SEARCH_FROM = 8;

/** It takes its colours from the template, and so suits any. */
const STYLE = `<style>
.home-list { text-align: left; overflow-wrap: anywhere }
.home-list h2 { margin: 1.75rem 0 .25rem; font-size: 1rem }
.home-list h3 { margin: 0; font-size: 1.05rem }
.home-list ul { margin: 0; padding: 0; list-style: none }
.home-list > ul > li { padding: .9rem 0; border-top: 1px solid #8884 }
.home-list p, .home-list li li { margin: .15rem 0 0 }
.home-list small { display: block; opacity: .8 }
.home-list li a { margin: 0; padding: .2rem 0; background: none; color: LinkText; font-weight: 400; text-decoration: underline }
.home-list b { float: right; margin-left: .75rem; font-size: .85rem }
.home-list b::before { content: "● " / ""; color: #888 }
.home-list .is-running::before { color: #22a05a }
.home-list .is-starting::before { color: #3b74f0 }
.home-list .is-broken::before { color: #e5484d }
.home-list form { display: flex; gap: .5rem; margin-top: 1.25rem }
.home-list input { flex: 1; min-width: 0; padding: .5rem; font: inherit }
.home-list form button { margin: 0 }
</style>`;

/** Escapes each value that is not already the result of this tag. */
function html(parts: TemplateStringsArray, ...values: Array<string | false | undefined | Html | Html[]>): Html {
  const textOf = (value: (typeof values)[number]): string =>
    typeof value === "string"
      ? escapeHtml(value)
      : [value || []]
          .flat()
          .map(({ markup }) => markup)
          .join("");
  return { markup: parts.map((part, index) => part + textOf(values[index])).join("") };
}

interface Html {
  markup: string;
}

/** Those that have each word of the query in their name, namespace, owner, state or hosts. */
export function matching(workspaces: Workspace[], query: string): Workspace[] {
  const words = query.toLowerCase().match(/\S+/g)?.slice(0, 10) ?? [];
  return workspaces.filter(({ namespace, name, owner, state, links }) => {
    const text = [`${namespace}/${name}`, owner, state, ...links.map(({ host }) => host)].join(" ");
    return words.every((word) => text.includes(word));
  });
}

function linkItem({ host, url, note, sharedWith = [] }: Workspace["links"][number]): Html {
  const guests = sharedWith.map(({ who, until }) =>
    until ? `${who} until ${until.slice(0, 16).replace("T", " ")} UTC` : who,
  );
  const place = url ? html`<a href="${url}">${host}</a>` : html`${host}<small>${note}</small>`;
  return html`<li>${place}${guests.length > 0 && html`<small>Also open to ${guests.join(", ")}</small>`}</li>`;
}

const entry = ({ namespace, name, owner, state, advice, links }: Workspace): Html =>
  html`<li><b class="is-${state}">${state}</b><h3>${name}</h3><small>In ${namespace}, owned by ${owner}</small>
${advice && html`<p>${advice}</p>`}<ul>${links.map(linkItem)}</ul></li>`;

const section = (heading: string, workspaces: Workspace[]): Html | false =>
  workspaces.length > 0 && html`<h2>${heading}</h2><ul>${workspaces.map(entry)}</ul>`;

function adviceFor({ workspaces: { length }, complete }: Home, query: string): string {
  const none = query
    ? "None matches your search."
    : "None names this account. Ask your administrator for a workspace, or an owner to share theirs with you.";
  return [
    length === 0 && none,
    length > MAX_SHOWN && `These are the first ${MAX_SHOWN} of ${length}. Search to find the others.`,
    !complete &&
      "Part of the cluster cannot be read just now, so some may be missing. If that lasts, tell your administrator.",
  ]
    .filter(Boolean)
    .join(" ");
}

export function homePage(home: Home, query: string, template: string | undefined): string {
  const { user, signOutURL, workspaces } = home;
  const shown = workspaces.slice(0, MAX_SHOWN);
  const search = html`<form role="search"><input type="search" name="q" aria-label="Search" value="${query}"><button>Search</button></form>`;
  const list = html`<section class="home-list">${(query || shown.length >= SEARCH_FROM) && search}
${section(
  "Yours",
  shown.filter(({ yours }) => yours),
)}
${section(
  "Shared with you",
  shown.filter(({ yours }) => !yours),
)}</section>
${signOutURL && html`<a href="${signOutURL}">Sign out</a>`}`;
  return fillTemplate(template, {
    look: "home",
    title: "Your workspaces",
    advice: adviceFor(home, query),
    detail: escapeHtml(`Signed in as ${user}`),
    action: STYLE + list.markup,
  });
}
