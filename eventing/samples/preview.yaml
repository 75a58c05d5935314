# A site, its API and a database, at site.example.com. The web servers answer with what they received.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
  namespace: preview
  annotations:
    gitspace.caddy.owner: group:team-a
    gitspace.caddy.paths: /api=api, /hooks=api:8081
spec:
  selector:
    matchLabels: { app: site }
  template:
    metadata:
      labels: { app: site }
    spec:
      containers:
        - name: site
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8089]
          ports:
            - { containerPort: 8089 }
          readinessProbe:
            tcpSocket: { port: 8089 }
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: preview
  annotations:
    gitspace.caddy.owner: group:team-a
    gitspace.caddy.paths-from: site
    # Webhooks come without a login.
    gitspace.caddy.ports: "8081"
    gitspace.caddy.share: 8081=public
spec:
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      containers:
        - name: api
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8089]
          ports:
            - { containerPort: 8089 }
          readinessProbe:
            tcpSocket: { port: 8089 }
            periodSeconds: 1
        - name: hooks
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8081]
          ports:
            - { containerPort: 8081 }
          readinessProbe:
            tcpSocket: { port: 8081 }
            periodSeconds: 1
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: preview
spec:
  serviceName: db
  selector:
    matchLabels: { app: db }
  template:
    metadata:
      labels: { app: db }
    spec:
      containers:
        - name: db
          image: docker.io/valkey/valkey:9.1.0
          args: [--appendonly, "yes"]
          readinessProbe:
            tcpSocket: { port: 6379 }
            periodSeconds: 1
          volumeMounts:
            - { name: data, mountPath: /data }
  # Keeps the data while the preview sleeps. It comes from the cluster's default StorageClass.
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: preview
spec:
  selector: { app: db }
  ports:
    - { port: 6379 }
---
# Only Caddy, which checks who may enter, and the preview's own Pods may reach these Pods. This needs a network plugin that
# enforces NetworkPolicies. If your Caddy is not the stock one in caddy-system, put in its namespace and its labels.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-from-caddy-and-preview
  namespace: preview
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
        - podSelector: {}
