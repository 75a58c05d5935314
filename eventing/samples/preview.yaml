# A site, and an API that only the site calls. Any web servers will do.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
  namespace: preview
spec:
  selector:
    matchLabels: { app: site }
  template:
    metadata:
      labels: { app: site }
    spec:
      containers:
        - name: app
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8089]
          readinessProbe:
            tcpSocket: { port: 8089 }
            periodSeconds: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: preview
  annotations: { gitspace.caddy.enabled: "false" }
spec:
  replicas: 2
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      containers:
        - name: app
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8089]
          readinessProbe:
            tcpSocket: { port: 8089 }
            periodSeconds: 1
