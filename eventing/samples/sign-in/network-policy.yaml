# Caddy checks who may enter, so nothing else may reach a workspace: from a terminal in one, another's Pod address
# would be a shell with no password. This needs a network plugin that enforces NetworkPolicies.
#
# It covers every Pod in the namespace, so that no label gets a workspace out of it. Copy it to each tenant namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-from-caddy
  namespace: default
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        # Both selectors are in one entry, because a tenant can give their own Pod Caddy's label.
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: caddy-system }
          podSelector:
            matchLabels: { app.kubernetes.io/name: caddy-router-proxy }
---
# oauth2-proxy believes the X-Forwarded headers of whoever reaches it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: login-only-from-caddy
  namespace: platform
spec:
  podSelector:
    matchLabels: { app: login }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: caddy-system }
          podSelector:
            matchLabels: { app.kubernetes.io/name: caddy-router-proxy }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sessions-only-from-login
  namespace: platform
spec:
  podSelector:
    matchLabels: { app: login-sessions }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: login }
