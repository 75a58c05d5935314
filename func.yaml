specVersion: 0.36.0
name: caddy-router
runtime: typescript
created: 2026-12-25T00:00:00Z
invoke: cloudevent
build:
  builder: pack
  buildEnvs:
    - name: BP_NODE_RUN_SCRIPTS
      value: build
    - name: BP_NODE_VERSION
      value: "24"
run:
  volumes:
    - configMap: caddy-router
      path: /etc/caddy-router/settings
    - secret: caddy-router
      path: /etc/caddy-router/token
  envs:
    - name: SETTINGS_DIR
      value: /etc/caddy-router/settings,/etc/caddy-router/token
deploy:
  serviceAccountName: caddy-router
  labels:
    - key: app.kubernetes.io/part-of
      value: caddy-router
    - key: networking.knative.dev/visibility
      value: cluster-local
  healthEndpoints:
    liveness: /health/liveness
    readiness: /health/readiness
  options:
    scale:
      min: 0
      max: 1
    resources:
      requests:
        cpu: 250m
        memory: 128Mi
      limits:
        memory: 512Mi
