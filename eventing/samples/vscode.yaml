# Any web server will do. This one answers with what it received.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vscode
  namespace: default
spec:
  selector:
    matchLabels: { app: vscode }
  template:
    metadata:
      labels: { app: vscode }
    spec:
      containers:
        - name: app
          image: docker.io/traefik/whoami:v1.11
          args: [--port=8089]
          readinessProbe:
            tcpSocket: { port: 8089 }
            periodSeconds: 1
