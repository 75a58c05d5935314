import packageJson from "../../package.json" with { type: "json" };

export const VERSION: string = packageJson.version;

/** The manifests put this label on each object, and the function puts an annotation of the same name on its Lease. */
export const VERSION_KEY = "app.kubernetes.io/version";
