// Runs one request through rendered routes, as Caddy would. It knows the handlers and matchers that the simulation's
// requests meet, and throws at any other, so that it never guesses.
import { AUTH_SERVICE_ADDRESS } from "./workloads.ts";

export interface Visitor {
  /** Whom the auth service names. */
  user?: string;
  host: string;
  /** The range that the visitor's address is in. */
  range: string;
}

export interface Answer {
  status: number;
  headers?: Record<string, string>;
  /** Present if the request reached a Pod. */
  upstream?: string;
}

/** `tableRoutes` answer a lookup. */
export const visit = (routes, visitor: Visitor, tableRoutes = []): Answer =>
  new Visit(visitor, tableRoutes).through(routes) ?? { status: 200 };

function outputsFor(text: string, mappings): string[] | undefined {
  for (const { input, input_regexp, outputs } of mappings) {
    if (input === text) return outputs;
    const groups = input_regexp && new RegExp(input_regexp).exec(text);
    if (groups) return outputs.map((output) => output.replace(/\$(\d+)/g, (_, group) => groups[group] ?? ""));
  }
}

class Visit {
  readonly #visitor: Visitor;
  readonly #tableRoutes;
  /** By placeholder. They are functions because a map is evaluated at each use. */
  readonly #values = new Map<string, () => string>();

  constructor(visitor: Visitor, tableRoutes) {
    this.#visitor = visitor;
    this.#tableRoutes = tableRoutes;
    this.#set("time.now.unix", String(Math.floor(Date.now() / 1000)));
    for (const name of ["host", "hostport"]) this.#set(`http.request.${name}`, visitor.host);
    for (const [index, label] of visitor.host.split(".").reverse().entries())
      this.#set(`http.request.host.labels.${index}`, label);
  }

  /** Returns nothing if no route answers. */
  through(routes): Answer | undefined {
    for (const { match = [], handle = [] } of routes) {
      if (match.length > 0 && !this.#matchesAny(match)) continue;
      for (const handler of handle) {
        const answer = this.#run(handler);
        if (answer) return answer;
      }
    }
  }

  #run({ handler, ...fields }): Answer | undefined {
    switch (handler) {
      case "subroute":
        return this.through(fields.routes);
      case "vars":
        for (const [name, value] of Object.entries(fields)) this.#set(`http.vars.${name}`, this.#expand(value));
        return undefined;
      case "map":
        return void this.#defineMap(fields);
      case "headers":
      case "copy_response_headers":
        return undefined;
      case "error":
      case "static_response": {
        const headers = Object.entries(fields.headers ?? {}).map(([name, value]) => [name, this.#expand(value)]);
        return { status: Number(this.#expand(fields.status_code ?? 200)), headers: Object.fromEntries(headers) };
      }
      case "reverse_proxy":
        if (fields.upstreams[0].dial.startsWith("unix/"))
          return this.#handle(visit(this.#tableRoutes, this.#visitor), fields.handle_response);
        if (fields.upstreams[0].dial.startsWith(AUTH_SERVICE_ADDRESS))
          return this.#handle(
            { status: 202, headers: { "X-Auth-Request-Email": this.#visitor.user } },
            fields.handle_response,
          );
        return { status: 200, upstream: this.#expand(fields.upstreams[0].dial) };
      default:
        throw new Error(`The simulation does not know the handler ${handler}`);
    }
  }

  #defineMap(map) {
    const { source = "", destinations, mappings = [], defaults = [] } = map;
    for (const [index, destination] of destinations.entries()) {
      this.#values.set(destination, () =>
        this.#expand((outputsFor(this.#expand(source), mappings) ?? defaults)[index] ?? ""),
      );
    }
  }

  #handle({ status, headers = {} }: Answer, responseHandlers) {
    for (const [name, value] of Object.entries(headers)) this.#set(`http.reverse_proxy.header.${name}`, value);
    const applies = ({ match }) =>
      (match?.status_code?.some((code) => String(status).startsWith(code)) ?? true) &&
      Object.keys(match?.headers ?? {}).every((name) => name in headers);
    return this.through(responseHandlers.find(applies).routes);
  }

  #matchesAny(matchers): boolean {
    return matchers.some((matcher) => Object.entries(matcher).every(([kind, rule]) => this.#matches(kind, rule)));
  }

  #matches(kind: string, rule): boolean {
    const { host, range } = this.#visitor;
    switch (kind) {
      case "not":
        return !this.#matchesAny(rule);
      case "host":
        return rule.includes(host);
      case "header":
        return Object.keys(rule).every((name) => rule[name] === null || (name === "Host" && rule.Host.includes(host)));
      // The only one that a visitor meets tests the shares, and no scenario has any.
      case "expression":
        if (!rule.includes("caddy_router_audience")) throw new Error(`The simulation does not know ${rule}`);
        return false;
      case "method":
        return rule.includes("GET");
      // Visitors ask for the root, and no scenario has paths.
      case "path_regexp":
        return new RegExp(rule.pattern).test("/");
      case "header_regexp":
        return new RegExp(rule.Host.pattern).test(host);
      case "client_ip":
        return rule.ranges.includes(range);
      case "vars":
        return Object.keys(rule).some((name) => rule[name].some((one) => this.#expand(one) === this.#variable(name)));
      case "vars_regexp":
        return Object.keys(rule).some((name) => new RegExp(rule[name].pattern).test(this.#variable(name)));
      default:
        throw new Error(`The simulation does not know the matcher ${kind}`);
    }
  }

  #variable(name: string) {
    return this.#expand(name.startsWith("{") ? name : `{http.vars.${name}}`);
  }

  #expand(text: unknown): string {
    return String(text).replace(/\{[\w.-]+\}/g, (placeholder) => this.#values.get(placeholder)?.() ?? "");
  }

  #set(name: string, value: string) {
    this.#values.set(`{${name}}`, () => value);
  }
}
