# Scales each Deployment in `default` to zero after 30 idle minutes. It needs `SLEEP: true` in your settings.
apiVersion: gitspace.caddy/v1alpha1
kind: RoutePolicy
metadata:
  name: sleep
  namespace: default
spec:
  sleep:
    after: 30m
    ignorePaths: [/healthz]
