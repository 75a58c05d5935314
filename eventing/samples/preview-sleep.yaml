# Everything in the namespace sleeps and wakes as one. It needs the settings SLEEP and STATEFULSETS.
apiVersion: gitspace.caddy/v1alpha1
kind: RoutePolicy
metadata:
  name: sleep
  namespace: preview
spec:
  sleep:
    after: 30m
    together: true
