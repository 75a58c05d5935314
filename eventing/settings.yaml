# caddy-router manifests -f eventing/settings.yaml
BASE_DOMAIN: example.com
NAMESPACES: [default]
