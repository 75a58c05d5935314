# A code-server at vscode.example.com. It has no password: without route-policy.yaml in force, it is a public shell.
# Its files last as long as its Pod. Mount a volume at /home/coder to keep them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vscode
  namespace: default
  annotations:
    gitspace.caddy.default.port: "8080"
    # The email address that the provider gives for the owner.
    gitspace.caddy.owner: dev@example.com
    # What the owner serves on 0.0.0.0:3000 is at vscode-3000.example.com, where the group may enter too.
    gitspace.caddy.ports: "3000"
    gitspace.caddy.share: 3000=group:team-a
spec:
  selector:
    matchLabels: { app: vscode }
  template:
    metadata:
      labels: { app: vscode }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: code-server
          image: docker.io/codercom/code-server:4.114.0
          # The image's entrypoint already listens on 0.0.0.0:8080.
          args: [--auth=none, --disable-telemetry, --disable-update-check]
          ports:
            - { name: ide, containerPort: 8080 }
            - { name: preview, containerPort: 3000 }
          readinessProbe:
            httpGet: { path: /healthz, port: ide }
            periodSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 512Mi }
